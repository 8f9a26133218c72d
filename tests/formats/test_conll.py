import gzip
import json
from pathlib import Path

import pytest

from stanal import InputError, read_conll
from stanal.tags import spans

X = [["Zoë", "Ruiz", "left", "#", "1"], ["#Oslo", "Lima"]]
Y = [["B-PER", "I-PER", "O", "O", "O"], ["B-LOC", "B-LOC"]]
CLEAN = "Zoë\tB-PER\nRuiz\tI-PER\nleft\tO\n#\tO\n1\tO\n\n#Oslo\tB-LOC\nLima\tB-LOC\n"
ROWS = [line.split("\t") for line in CLEAN.splitlines()]


def rewritten(form):
    return "".join((form.format(*row) if row[0] else "") + "\n" for row in ROWS)


FORMS = {
    "clean": CLEAN,
    "spaces": CLEAN.replace("\t", "   "),
    "IOB1": CLEAN.replace("B-PER", "I-PER").replace("Oslo\tB", "Oslo\tI"),
    "BIOES": CLEAN.replace("I-PER", "E-PER").replace("B-LOC", "S-LOC"),
    "BMES": CLEAN.replace("I-PER", "M-PER").replace("B-LOC", "S-LOC"),
    "a comment with no space": "#note\n" + CLEAN,
    "a comment like a header": "# text = The label signed\n" + CLEAN,
    "a header under a comment": "# made by a model\nWord\tTag\n" + CLEAN,
    "CoNLL-U Plus": "# global.columns = FORM NER ALT\n" + rewritten("{}\t{}\tO"),
    "CoNLL-2003": "-DOCSTART- -X- O O\n\n" + rewritten("{} NN I-NP {}"),
    "tags first": rewritten("{1}\t{0}"),
    "tags in the middle": rewritten("{}\t{}\t-\tsomeone"),
    "header": "Word\tTag\n" + CLEAN,
    "comments": "# made by a model\n# text = a b\n" + CLEAN.replace("left", "# sure?\nleft"),
    "carriage returns": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "breaks of white space": "\n\n" + CLEAN.replace("\n\n", "\n \t\n\n").rstrip(),
    "padding": CLEAN.replace("\n", "\t\t\n").replace("\t", " \t"),
    "letter case": CLEAN.replace("I-PER", "i-per").replace("left\tO", "left\to"),
    "no blank line before an id": CLEAN.replace("\n\n", "\n# sent_id = 2\n"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.conll", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_conll(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("name", ["a.conll", "a.txt"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(read, form, name):
    assert read(FORMS[form], name)[:2] == (X, Y)


def test_encodings_and_gzip(read):
    for encoding in ("utf-8-sig", "utf-16", "latin-1"):
        assert read(CLEAN.encode(encoding))[:2] == (X, Y)
    assert read(CLEAN.encode("cp850"), encoding="cp850")[0] == X
    assert read(gzip.compress(CLEAN.encode()), "train.gz")[:2] == (X, Y)


def test_a_choice_of_column(read):
    assert read(FORMS["CoNLL-2003"], tag_column=2)[1] == [["NN"] * 5, ["NN"] * 2]
    for column in (0, 1, 5):
        with pytest.raises(InputError, match="counts from 1"):
            read(FORMS["CoNLL-2003"], tag_column=column)


def test_conllu_and_its_comments(read):
    rows = ["1-2\tdel\t_\t_", "1\tde\tde\tADP", "2\tel\tel\tDET", "2.1\tx\t_\t_"]
    text = "# Sent_ID = a-1\n" + "".join(row + "\t_" * 6 + "\n" for row in rows)
    assert read(text, "a.conllu") == ([["de", "el"]], [["ADP", "DET"]], [{"sent_id": "a-1"}])


def test_a_first_token_may_be_a_number_sign(read):
    text = "# newdoc\n# #\n200 CD\n\n# CD\n3 CD\n"
    assert read(text)[:2] == ([["#", "200"], ["#", "3"]], [["#", "CD"], ["CD", "CD"]])


@pytest.mark.parametrize(
    "text",
    [
        "Crash on I-95 northbound\nDelays on I-80 westbound\n",
        "I saw Ana\nWe met Bo\nIt was late\n\nHe ran far\nShe sat down\nThey went home\n",
        "Take I-95\nAvoid I-80\n",
        "Die S-Bahn kommt\nDie U-Bahn steht\nEine E-Mail kam heute an\n",
    ],
)
def test_words_that_look_like_tags_make_no_columns(read, text):
    assert read(text, "a.txt")[0] == [line.split() for line in text.splitlines() if line]


def test_tags_need_no_o_and_m_alone_marks_no_entity(read):
    assert read("Ana NNP B-NP\nruns VBZ B-VP\n", "a.txt")[1] == [["B-NP", "B-VP"]]
    assert read("Hann\tM-nom\nfer\tV\n")[1] == [["M-nom", "V"]]


def test_untagged_sentences_among_tagged_ones(read):
    assert read(CLEAN + "\nNo\ntags\n\nNor\t_\nhere\t_\n")[1] == [*Y, None, None]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("left\tO", "left", "line 3: 'left' has 1 column"),
        ("left\tO", "left\tO\tO", "line 3: .* has 3 columns"),
        ("left\tO", "left\t0", "line 3: '0' is not an entity tag"),
        ("Lima\tB-LOC", "Lima\tLOC", "line 8: 'LOC' is not an entity tag"),
        ("Lima\tB-LOC", "Lima\tB-", "line 8: 'B-' is not an entity tag"),
        ("left\tO", "left\t_", "line 3: 'left' has no tag"),
        ("\t", ",", "line 1: .* with tabs"),
        ("\t", ";", "line 1: .* with tabs"),
    ],
)
@pytest.mark.parametrize("name", ["a.conll", "a.txt"])
def test_a_malformed_line_is_named(read, old, new, message, name):
    with pytest.raises(InputError, match=f"{name}, {message}"):
        read(CLEAN.replace(old, new), name)


def test_plain_text_is_a_sentence_a_line(read):
    text = "O Romeo, B-list star!\n\n# not a comment\r\nOne\u0085line.\n"
    assert read(text, "a.txt")[:2] == (
        [
            ["O", "Romeo", ",", "B-list", "star", "!"],
            ["#", "not", "a", "comment"],
            ["One", "line", "."],
        ],
        [None] * 3,
    )


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ('"Dr. Ruiz\'s (U.S.) trip", she said.', '" Dr. Ruiz \'s ( U.S. ) trip " , she said .'),
        ("It fell -3.5% in the U.K.", "It fell -3.5 % in the U.K."),
        ("@ana see http://a.example/b #news...", "@ana see http://a.example/b #news ..."),
        ("¿Está en Köln?", "¿ Está en Köln ?"),
        ("我在Oslo。", "我 在 Oslo 。"),
        ("ไปเชียงใหม่", "ไ ป เ ชี ย ง ใ ห ม่"),
        ("ผม ไป เชียงใหม่", "ผม ไป เชียงใหม่"),
    ],
)
def test_plain_text_is_split_into_tokens(read, text, tokens):
    assert read(text, "a.txt")[0] == [tokens.split()]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("conll2003/eng.train.gz", (14_041, 203_621, 23_499)),
        ("conll2003/eng.testa.gz", (3_250, 51_362, 5_942)),
        ("conll2003/eng.testb.gz", (3_453, 46_435, 5_648)),
        ("wnut17/wnut17train.conll", (3_394, 62_730, 1_975)),
        ("wnut17/emerging.dev.conll", (1_009, 15_733, 836)),
        ("wnut17/emerging.test.annotated", (1_287, 23_394, 1_079)),
        ("uner_ewt/en_ewt-ud-dev.iob2", (2_001, 25_149, 966)),
        ("uner_ewt/en_ewt-ud-test.iob2", (2_077, 25_097, 1_088)),
    ],
)
def test_real_corpora_have_their_published_counts(corpora, name, counts):
    X, y, _ = read_conll(corpora / name)
    assert (len(X), sum(map(len, X)), sum(len(spans(tags)) for tags in y)) == counts


@pytest.mark.parametrize(
    ("domain", "sizes", "kinds"),
    [
        ("ai", [100, 350, 431], 14),
        ("literature", [100, 400, 416], 12),
        ("music", [100, 380, 465], 13),
        ("politics", [200, 541, 651], 9),
        ("science", [200, 450, 543], 17),
    ],
)
def test_crossner_has_its_published_counts(corpora, domain, sizes, kinds):
    home = corpora / "crossner" / domain
    parts = [read_conll(home / f"{split}.txt")[1] for split in ("train", "dev", "test")]
    assert list(map(len, parts)) == sizes
    assert len({span.kind for y in parts for tags in y for span in spans(tags)}) == kinds


def conllu(*sentences):
    """Each token is a word and its last column."""
    return "\n".join(
        "".join(
            f"{n}\t{word}\t_\tX\t_\t_\t_\t_\t_\t{misc}\n" for n, (word, misc) in enumerate(own, 1)
        )
        for own in sentences
    )


@pytest.mark.parametrize(("key", "outside"), [("name", "name=O"), ("Tag", "_"), ("NE", "Lang=en")])
def test_entities_in_conllus_last_column_are_the_tags(tmp_path, key, outside):
    first = [("Ana", f"SpaceAfter=No|{key}=B-PER"), ("left", outside)]
    (path := tmp_path / "a.conllu").write_text(conllu(first, [("Go", outside)]))
    assert read_conll(path)[1] == read_conll(path, tag_column=10)[1] == [["B-PER", "O"], ["O"]]
    assert read_conll(path, tag_column=4)[1] == [["X", "X"], ["X"]]


def test_entities_in_another_notation_get_a_word(tmp_path, capsys):
    (path := tmp_path / "a.conllu").write_text(
        conllu([("Ana", "Entity=(person)"), ("B52", "Norm=B-52")])
    )
    assert read_conll(path)[1] == [["X", "X"]]
    assert "under Entity= in the last column are not read" in capsys.readouterr().err


def test_the_columns_that_brats_converter_writes(tmp_path):
    (path := tmp_path / "a.conll").write_text("B-PER\t0\t3\tAna\nO\t4\t8\tleft\n\nO\t9\t11\tGo\n")
    assert read_conll(path)[:2] == ([["Ana", "left"], ["Go"]], [["B-PER", "O"], ["O"]])


@pytest.mark.parametrize("batch", ["b.conll", "b.tsv"])
def test_a_batch_with_any_control_character_comes_back(cli, batch):
    texts = [
        f"Kim {char} left{char} at {n}." for n, char in enumerate(map(chr, [*range(33), 0x7F]))
    ]
    Path("s.json").write_text(json.dumps({"sentences": [{"text": text} for text in texts]}))
    job = ("select", "s.json", "--model=crf", "--classes=PER", "--batch=99", "--strategy=random")
    cli(*job, f"--out={batch}")
    assert f"({len(texts)} such)" in cli(*job, f"--labels={batch}").err
    Path(batch).write_bytes(Path(batch).read_bytes().replace(b"Kim\tO", b"Kim\tB-PER"))
    assert f"{len(texts)} sentences, {len(texts)} tagged" in cli(*job, f"--labels={batch}").err
