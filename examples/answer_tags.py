"""Stand in for the person who tags: `python answer_tags.py BATCH.conll` corrects its tags."""

import sys
from pathlib import Path

from stanal import read_conll

X, y, _ = read_conll(Path(__file__).with_name("sentences_answers.conll"))
answers = dict(zip(map(tuple, X), y, strict=True))
batch = Path(sys.argv[1])
tags = iter([tag for tokens in read_conll(batch)[0] for tag in answers[tuple(tokens)]])
lines = [line.split("\t") for line in batch.read_text(encoding="utf-8").splitlines()]
corrected = [f"{cells[0]}\t{next(tags)}" if cells[1:] else cells[0] for cells in lines]
checked = "\n".join(corrected).replace("# checked = no", "# checked = yes")
batch.write_text(checked + "\n", encoding="utf-8")
