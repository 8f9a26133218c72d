"""Write papers.ris: made-up records of studies, from phrases that a language model wrote.

About one in twenty is a trial of exercise for back pain. The last ten repeat earlier records.
"""

import itertools
import random
from pathlib import Path

TREATMENTS = [
    *("exercise", "group exercise", "exercise in water", "acupuncture", "massage", "surgery"),
    *("a leaflet", "vitamin D", "a sleep course", "heat wraps"),
]
CONDITIONS = ["back pain", "chronic back pain", "migraine", "asthma", "knee injury", "insomnia"]
DESIGNS = {
    "a randomised trial": "We allocated {} patients by lot, and followed them for a year.",
    "a survey of clinics": "We asked {} clinics how often they offer it.",
}
PEOPLE = ["nurses", "students", "older adults", "drivers"]
ENDINGS = ["The benefit was small.", "More work is needed.", "The findings were mixed."]

rng, records = random.Random(0), []
for treatment, condition, design, people in itertools.product(
    TREATMENTS, CONDITIONS, DESIGNS, PEOPLE
):
    title = f"{treatment[0].upper()}{treatment[1:]} for {condition} in {people}: {design}"
    abstract = f"{DESIGNS[design].format(rng.randrange(40, 400))} {rng.choice(ENDINGS)}"
    year = rng.randrange(2005, 2025)
    records.append(f"TY  - JOUR\nTI  - {title}\nAB  - {abstract}\nPY  - {year}\nER  - \n")
rng.shuffle(records)
Path(__file__).with_name("papers.ris").write_text("\n".join([*records, *records[:10]]))
