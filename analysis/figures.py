"""Run, one after another, each script whose tables come from another script or results version.

A script that was stopped resumes from its work folder, where it can.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

from analysis.corpora import RESULTS
from analysis.measuring import git

# Each script, with the tables that it makes. Those of NO_CORPORA need none.
TABLES = {
    "speed.round_speed": ["round_speed"],
    "speed.next_batch": ["next_batch"],
    "speed.cliffs": ["batch_sizes", "class_counts"],
    "speed.large_problems": ["large_problems"],
    "speed.many_rows": ["many_rows"],
    "speed.encoding": ["encoding"],
    "speed.explaining": ["explaining"],
    "speed.main_job": ["main_job"],
    "speed.selection_speed": ["selection_speed"],
    "speed.page_speed": ["page_speed"],
    "speed.findings_speed": ["findings_speed"],
    "speed.logistic_speed": ["logistic_speed"],
    "speed.naive_bayes_scaling": ["naive_bayes_scaling"],
    "speed.crf_benchmark": [f"crf_benchmark_{n}" for n in ("round", "draws", "whole")],
    "papers.newsgroups_table": ["newsgroups_runs"],
    "papers.crf_active": ["crf_active", "crf_active_curves"],
    "labels.label_savings": ["label_curves"],
    "labels.label_report": ["label_areas", "label_gains", "label_savings"],
    "labels.active_study": ["active_study", "active_calibration"],
    "labels.agreement": ["agreement"],
    "labels.banking77": ["banking77"],
    "labels.coders": ["coders", "planted_coder"],
    "labels.guesses": ["guesses"],
    "labels.languages": ["languages"],
    "labels.live_picks": ["live_picks"],
    "labels.long_texts": ["long_texts"],
    "labels.multi_label": ["multi_label", "multi_label_leads"],
    "labels.naive_bayes_pairs": ["naive_bayes_pairs"],
    "labels.naive_bayes_unlabelled": ["naive_bayes_unlabelled", "naive_bayes_transfer"],
    "labels.rare_class": ["rare_class"],
    "labels.screening": ["screening"],
    "labels.setfit_peer": ["setfit"],
    "labels.tagging": ["tagging_random", "tagging_curves", "tagging_areas"],
    "labels.wrong_descriptions": ["wrong_descriptions"],
    "domains.blitzer_pairs": ["blitzer_pairs"],
    "domains.new_balance": ["new_balance"],
    "domains.crf_domains": ["crf_domains"],
    "domains.domain_study": ["domain_study"],
    "domains.naive_bayes_domains": ["naive_bayes_domains"],
    "calibration.approximation": ["approximation"],
    "calibration.audit_coverage": ["audit_coverage"],
    "calibration.coder_calibration": ["coder_calibration"],
    "calibration.crf_calibration": ["crf_calibration"],
    "calibration.leave_one_out": ["leave_one_out"],
    "calibration.log_loss": ["log_loss"],
    "calibration.logistic_calibration": ["logistic_calibration"],
    "calibration.naive_bayes_calibration": ["naive_bayes_calibration"],
    "calibration.recall_calibration": ["recall_calibration"],
    "calibration.sampler_checks": ["sampler_checks", "short_runs"],
    "calibration.side_calibration": ["side_calibration"],
    "calibration.simulated_jobs": ["simulated_jobs"],
    "calibration.share_calibration": ["share_calibration"],
    "calibration.share_coverage": ["share_coverage"],
}
NO_CORPORA = ("selection_speed", "label_report", "simulated_jobs", "_calibration")


def sources(module: str) -> set[Path]:
    """Its own file, and those in `analysis` that it imports, however indirectly, or runs."""
    path = RESULTS.parent / f"{module.replace('.', '/')}.py"
    source = path.read_text("utf-8")
    imports = re.findall(r"^from analysis\.(\S+) import (\S+)", source, re.MULTILINE)
    modules = [f"{at}.{name}" if (RESULTS.parent / at).is_dir() else at for at, name in imports]
    started = map(path.with_name, re.findall(r'"(\w+\.py)"', source))
    return {path, *started}.union(*map(sources, modules))


def is_current(script: str, table: str) -> bool:
    """Tell whether the script, its helpers and RESULTS_VERSION are as at the table's commit."""
    path = RESULTS / f"{table}.csv"
    first = pd.read_csv(path, nrows=1, dtype=str) if path.exists() else {}
    if "commit" not in first:
        return False
    since = ["diff", "--quiet", first["commit"][0]]
    raised = git(*since, "-G^RESULTS_VERSION =", "--", "stanal/studies/runner.py").returncode
    return not raised and not git(*since, "--", *map(str, sources(script))).returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", help="the folder of corpora")
    parser.add_argument("only", nargs="*", help="parts of the names of the scripts to consider")
    given, failed = parser.parse_args(), []
    if not (given.corpora and Path(given.corpora).is_dir()):
        parser.error("Set STANAL_CORPORA to the folder of corpora: see docs/results.md.")
    for script, tables in TABLES.items():
        wanted = any(part in script for part in given.only or [""])
        if wanted and not all(is_current(script, table) for table in tables):
            print(f"Running analysis.{script}", flush=True)
            corpora = [] if script.endswith(NO_CORPORA) else [given.corpora]
            if subprocess.run([sys.executable, "-m", f"analysis.{script}", *corpora]).returncode:
                failed.append(script)
    sys.exit(f"These scripts failed: {', '.join(failed)}." if failed else 0)
