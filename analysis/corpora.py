"""Load the public corpora from a folder laid out as docs/results.md describes."""

import csv
from pathlib import Path

import pandas as pd

RESULTS = Path(__file__).parent / "results"
_TABLES = (
    *("ag_news", "clinc150", "convabuse", "gnad_german", "hate_definitions", "mams_aspects"),
    *("crisislex26", "tweet_emotion", "tweet_sentiment_8lang"),
)


def load(folder: Path, name: str) -> pd.DataFrame:
    """A frame with the columns text, label and domain. Rows without a label are left out."""
    home = Path(folder) / name
    plain = {"sep": "\t", "quoting": csv.QUOTE_NONE, "dtype": str, "keep_default_na": False}
    if name in ("multi_domain_sentiment", "fudan_mtl16"):
        frame = pd.read_json(home / "reviews.jsonl.gz", lines=True)
    elif name == "20newsgroups":
        parts = [
            pd.read_json(home / f"{split}.jsonl.gz", lines=True).assign(split=split)
            for split in ("train", "test")
        ]
        frame = pd.concat(parts)
    elif name == "youtube_spam":
        parts = [
            pd.read_csv(path, dtype=str).assign(domain=path.stem.split("-")[1])
            for path in sorted(home.glob("*.csv"))
        ]
        frame = pd.concat(parts).rename(columns={"CONTENT": "text"})
        frame["label"] = frame.pop("CLASS").map({"0": "ham", "1": "spam"})
    elif name == "sentiment_sentences":
        parts = [
            pd.read_csv(path, names=["text", "label"], **plain).assign(
                domain=path.stem.split("_")[0]
            )
            for path in sorted(home.glob("*_labelled.txt"))
        ]
        frame = pd.concat(parts)
    elif name == "sms_spam":
        frame = pd.read_csv(home / "SMSSpamCollection", names=["label", "text"], **plain)
    elif name == "banking77":
        parts = [
            pd.read_csv(home / f"{split}.csv").assign(split=split) for split in ("train", "test")
        ]
        frame = pd.concat(parts).rename(columns={"category": "label"})
    elif name in _TABLES:
        frame = pd.read_csv(next(home.glob(f"{name}.csv*")), dtype=str, keep_default_na=False)
    else:
        raise ValueError(f"There is no loader for {name!r}.")
    if "domain" not in frame:
        frame["domain"] = name
    kept = [column for column in ("text", "label", "domain", "split") if column in frame]
    return frame.loc[frame["label"].notna(), kept].reset_index(drop=True)
