"""Write sentences.txt, sentences_answers.conll and sentences_test.conll.

The names and templates are model-written, and so the tags are too. Nothing here is real news.
"""

import random
from pathlib import Path

NAMES = {
    "PER": "Ana Ruiz,Tom Okafor,Mei Lin,Lars Berg,Priya Nair,Omar Haddad,Eva Novak,Jun Sato,"
    "Ines Costa,Karl Weiss,Zoë Martin,Ravi Shah,Nora,Ivan,Amara,Diego,Hana Kim,Peter van Dam",
    "LOC": "Lisbon,Oslo,Nairobi,Lima,Osaka,Quito,Dakar,Hanoi,Kraków,Perth,Cape Town,New Delhi,"
    "Buenos Aires,Canada,Kenya,Norway,São Paulo,Lake Como",
    "ORG": "Norvik Bank,Altair Labs,Bluefern,Kestrel Air,Orbix,Tamarind Foods,Halden Group,"
    "Pinecone Press,Veltra,Marlow Institute,Corvid Labs,Solent Bank,NRTC,Delmar Group",
}
TEMPLATES = [
    "PER joined ORG last spring .",
    "PER flew from LOC to LOC on Monday .",
    "ORG opened an office in LOC .",
    "Shares of ORG fell after PER resigned .",
    "The mayor of LOC thanked PER .",
    "Heavy rain closed roads near LOC .",
    "PER , who leads ORG , declined to comment .",
    "On Friday , ORG agreed to buy ORG .",
    "We met PER and PER at the station .",
    "A report by ORG praised schools in LOC .",
    "PER was born in LOC .",
    "Tickets to LOC sold out in March .",
    "Nobody at ORG had heard of PER .",
    "Is PER still living in LOC ?",
]


def make(rng):
    rows = []
    for word in rng.choice(TEMPLATES).split():
        if word in NAMES:
            name = rng.choice(NAMES[word].split(",")).split()
            rows += [(part, f"{'I' if i else 'B'}-{word}") for i, part in enumerate(name)]
        else:
            rows.append((word, "O"))
    return tuple(rows)


def write(name, blocks):
    Path(__file__).with_name(name).write_text("".join(blocks), encoding="utf-8")


def columns(sentence):
    return "".join(f"{token}\t{tag}\n" for token, tag in sentence) + "\n"


def text(sentence):
    return "".join(t if t in ",.?" else f" {t}" for t, _ in sentence).strip() + "\n"


if __name__ == "__main__":
    rng = random.Random(0)
    sentences = list(dict.fromkeys(make(rng) for _ in range(300)))
    write("sentences.txt", map(text, sentences[:120]))
    write("sentences_answers.conll", map(columns, sentences[:120]))
    write("sentences_test.conll", map(columns, sentences[120:180]))
