"""Write reviews.csv, reviews.xlsx and answers.csv: reviews made of model-written phrases.

They are for trying stanal out, and no evidence of how it does on real text. Some words change
sides between domains: an unpredictable plot is good, and an unpredictable oven is not.
"""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

import openpyxl

THINGS = {
    "books": ["novel", "plot", "story", "ending", "memoir", "thriller"],
    "kitchen": ["oven", "kettle", "blender", "toaster", "grinder", "mixer"],
    "hotels": ["room", "lobby", "breakfast", "suite", "pool", "check-in"],
}
SHARED = {
    "pos": ["excellent", "wonderful", "a delight", "worth every penny", "superb", "first rate"],
    "neg": ["awful", "disappointing", "a waste of money", "dreadful", "poor", "a letdown"],
}
OWN = {
    "books": {
        "pos": ["unpredictable", "gripping", "dark"],
        "neg": ["predictable", "quiet", "dull"],
    },
    "kitchen": {
        "pos": ["predictable", "sturdy", "quiet"],
        "neg": ["unpredictable", "flimsy", "leaky"],
    },
    "hotels": {"pos": ["quiet", "spotless", "airy"], "neg": ["dark", "cramped", "noisy"]},
}
FRAMES = [
    "The {} was {} and {}.",
    "I found the {} {}, and frankly {}.",
    "What a {}: {} and {}.",
    "After a week, I would call the {} {} and {}.",
    "My sister says the {} is {}; I say {}.",
]


def reviews(count: int = 100, seed: int = 0) -> list[dict[str, str]]:
    rng = random.Random(seed)
    rows: dict[str, dict[str, str]] = {}
    for number, (domain, things) in enumerate(THINGS.items(), 1):
        while len(rows) < number * count:
            label = rng.choice(["pos", "neg"])
            words = rng.sample(SHARED[label] + 2 * OWN[domain][label], 2)
            text = rng.choice(FRAMES).format(rng.choice(things), *words)
            if words[0] != words[1] and text not in rows:
                rows[text] = {
                    "id": f"r{len(rows) + 1:03}",
                    "domain": domain,
                    "text": text,
                    "label": label,
                }
    return list(rows.values())


if __name__ == "__main__":
    for name, columns in [
        ("reviews.csv", ["id", "domain", "text"]),
        ("answers.csv", ["id", "label"]),
    ]:
        with Path(__file__).with_name(name).open("w", newline="") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            writer.writerows(reviews())
    book = openpyxl.Workbook()  # the same reviews, as an analyst might be sent them
    book.active.append(["Number", "Date", "Product", "Review"])
    for number, row in enumerate(reviews()):
        day = date(2026, 1, 1) + timedelta(number * 7 % 300)
        book.active.append([row["id"], day, row["domain"], row["text"]])
    book.save(Path(__file__).with_name("reviews.xlsx"))
