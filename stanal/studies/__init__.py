"""Experiments on a labelled corpus: does sharing help, and how many labels does selection save?"""

from stanal.studies.active import study_active
from stanal.studies.domains import study_domains
from stanal.studies.report import Study

__all__ = ["Study", "study_active", "study_domains"]
