"""The example sentences, and ways to tag them as a person would."""

import re
from pathlib import Path

from stanal import read_conll
from stanal.formats.splitting import tokenize
from stanal.project.options import Source
from stanal.project.tags import TagProject
from stanal.tags import spans

EXAMPLES = Path(__file__).parents[2] / "examples"
STORED = Path(__file__).parents[1] / "models/stored"
RAW, ANSWERS, TEST = (
    EXAMPLES / f"sentences{end}" for end in (".txt", "_answers.conll", "_test.conll")
)
TRUTH = {" ".join(x): y for x, y in zip(*read_conll(ANSWERS)[:2], strict=True)}
START = ("select", RAW, "--model", "crf", "--classes", "PER,LOC,ORG")
QUICK = ("--set", "iter_sampling=8", "--set", "chains=1")
BY_MODE = ("--strategy", "maxgec-map")


def correct(name):
    tags = iter([tag for tokens in read_conll(name)[0] for tag in TRUTH[" ".join(tokens)]])
    lines = [line.split("\t") for line in Path(name).read_text("utf-8").splitlines()]
    text = "".join(f"{c[0]}\t{next(tags)}\n" if c[1:] else f"{c[0]}\n" for c in lines)
    Path(name).write_text(text.replace("# checked = no", "# checked = yes"), "utf-8")


def unmarked(predictions):
    """Without the comments that mark them as nobody's work."""
    return re.sub("# (suggested|checked) = .*\n", "", predictions)


def ids(name):
    return [notes["id"] for notes in read_conll(name)[2]]


def true_spans(text):
    tokens = tokenize(text)
    names = [(" ".join(tokens[a:b]), kind) for a, b, kind in spans(TRUTH[" ".join(tokens)])]
    return [[text.index(name), text.index(name) + len(name), kind] for name, kind in names]


def learned(data, *labels, **options):
    pool = TagProject(Source((Path(data),), tuple(map(Path, labels)), **options)).as_written
    return pool.log.labels.tolist()
