"""Token vectors, from an encoder small enough to work out by hand."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import stanal
from stanal import ChainCRF, InputError, Learner, token_features
from stanal.estimators.base import fit_of
from stanal.features import encoder
from stanal.features import tokens as token_module
from stanal.features.tokens import STEPS

PIECES = ["[UNK]", "[CLS]", "[SEP]", "to", "we", "os", "##lo", "lima", "ana", "tom", "-"]
PLACE, PERSON, OTHER = np.eye(3)
TABLE = np.array(
    [OTHER, 9 * PLACE, 9 * PERSON, OTHER, OTHER, 2 * PLACE, 0 * PLACE, PLACE, PERSON, PERSON, OTHER]
)
X = [["to", "Oslo"], ["Ana", "to", "Oslo"], ["we", "Ana"]]
Y = [["O", "B-LOC"], ["B-PER", "O", "B-LOC"], ["O", "B-PER"]]


def write_encoder(folder, window=6):
    """Layer n of six gives n times a piece's row of TABLE, plus a tenth of its window's mean."""
    folder.mkdir()
    layers = [f"/encoder/layer.{n}/output/LayerNorm/Add_1_output_0" for n in range(6)]
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["rows"]),
        helper.make_node("Gather", ["tenths", "input_ids"], ["small"]),
        helper.make_node("ReduceMean", ["small"], ["context"], axes=[1]),
    ]
    for before, name in zip(["context", *layers], layers, strict=False):
        nodes.append(helper.make_node("Add", [before, "rows"], [name]))
    tables = {"table": TABLE, "tenths": TABLE / 10}
    graph = helper.make_graph(
        nodes,
        "layers",
        [helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info(layers[-1], onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(each.astype("f4"), name) for name, each in tables.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    cleaning = dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
    recipe = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer", "strip_accents": None, **cleaning},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "vocab": {piece: index for index, piece in enumerate(PIECES)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
        **dict.fromkeys(["truncation", "padding", "decoder"]),
    }
    (folder / "tokenizer.json").write_text(json.dumps(recipe))
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": window}))
    return folder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("stanal.environment.cache_folder", lambda: tmp_path / "cache")
    return write_encoder(tmp_path / "an encoder")


def states(folder, tokens):
    return token_module._states(encoder.open_encoder(str(folder)), [tokens])[0]


def test_a_word_has_the_mean_of_its_pieces_in_layers_three_and_four(folder):
    context = TABLE[[1, 3, 5, 6, 10, 2]].mean(axis=0) / 10
    expected = 3.5 * np.array([OTHER, PLACE, OTHER]) + context
    assert states(folder, ["to", "Oslo", "\x07"]) == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("length", [3, 4, 5, 9, 200])
def test_a_sentence_longer_than_the_window_is_read_whole(folder, length):
    words = {"to": OTHER, "Oslo": PLACE, "Tom": PERSON}
    tokens = np.random.default_rng(length).choice(list(words), length).tolist()
    context = states(folder, tokens) - 3.5 * np.array([words[token] for token in tokens])
    assert 0.1 < context[:, :2].min() <= context.max() < 0.3  # a window has six pieces at most


def test_the_block_is_the_model_with_those_numbers_as_features(folder, tagged):
    X, y, domains = (part[:12] for part in tagged)
    model = ChainCRF(encoder=folder, domain_share=0.2, tol=1e-12).fit(X, y, domains)

    def dicts(tokens):
        vectors = fit_of(model).schema.vectors.transform([tokens]) / STEPS * 8 / 1.5
        pairs = zip(token_features(tokens), vectors.tolist(), strict=True)
        return [own | dict(zip("abcdefghijkl", vector, strict=True)) for own, vector in pairs]

    own, before, after, mean = np.split(
        fit_of(model).schema.vectors.transform(X) / STEPS, 4, axis=1
    )
    assert np.sum(own**2) / len(own) == pytest.approx(1, abs=0.01)
    first = own[: len(X[0])]
    assert before[: len(first)] == pytest.approx(0.6 * np.vstack([[0] * 3, first[:-1]]), abs=0.01)
    assert after[: len(first)] == pytest.approx(0.6 * np.vstack([first[1:], [0] * 3]), abs=0.01)
    assert mean[0] == pytest.approx(first.mean(axis=0), abs=0.01)
    plain = ChainCRF(domain_share=0.2, tol=1e-12).fit(list(map(dicts, X)), y, domains)
    assert model.objective_ == pytest.approx(plain.objective_, rel=1e-6)
    [ours] = model.predict_proba(tagged[0][20:21], "chat")
    [theirs] = plain.predict_proba([dicts(tagged[0][20])], "chat")
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_vectors_carry_tags_to_new_words_and_the_model_file_keeps_them(folder, tmp_path):
    new, tags = [["Lima", "Tom"], []], [["B-LOC", "B-PER"], []]
    assert ChainCRF().fit(X, Y).predict(new) != tags
    model = ChainCRF(encoder=folder, random_state=0).fit(X, Y)
    model.save(tmp_path / "m.nc")
    loaded = stanal.load(tmp_path / "m.nc")
    assert model.predict(new) == loaded.predict(new) == tags
    assert loaded.gibbs_error(new, draws=6) == pytest.approx(model.gibbs_error(new, draws=6))
    (folder / "sentence_bert_config.json").unlink()
    (folder / "tokenizer.json").write_text((folder / "tokenizer.json").read_text() + " ")
    encoder.open_encoder.cache_clear()
    with pytest.raises(InputError, match="not the one"):
        loaded.predict(new)


def test_each_sentence_is_encoded_once_and_the_cache_changes_nothing(folder, monkeypatch):
    read, encode = [], token_module._encode
    monkeypatch.setattr(token_module, "_encode", lambda e, s: read.extend(s) or encode(e, s))
    pool, y = [*X, ["Tom"], ["to", "Lima"], ["we"]], [*Y, None, None, None]
    cold, warm = (Learner(ChainCRF(encoder=folder), pool, y) for _ in range(2))
    assert cold.next_batch(2).tolist() == warm.next_batch(2).tolist()
    assert cold.model.objective_ == warm.model.objective_
    assert sorted(read) == sorted(pool)


def test_the_commands_and_studies_take_an_encoder(folder, cli):
    blocks = ("".join(map("{}\t{}\n".format, *pair)) for pair in zip(X, Y, strict=True))
    Path("a.conll").write_text("\n".join(blocks))
    Path("a.txt").write_text("Lima Tom\n")
    options = ("--features=embeddings", "--encoder", folder)
    assert (
        "Lima\tB-LOC\nTom\tB-PER" in cli("select", "a.txt", "a.conll", "--model=crf", *options).out
    )
    cli("fit", "a.conll", *options, "--out=m.nc")
    assert cli("predict", "m.nc", "a.txt").out.endswith("\nLima\tB-LOC\nTom\tB-PER\n\n")
    design = ("--initial=1", "--budget=2", "--repeats=1", "--jobs=1", "--strategy=maxgec")
    cli("study", "active", "a.conll", *options, *design, "--out=study")
    assert "vectors" in Path("study/report.html").read_text("utf-8")


def test_bad_settings_are_named(folder):
    with pytest.raises(InputError, match="holds feature dicts"):
        ChainCRF(encoder=folder).fit(list(map(token_features, X)), Y)
    with pytest.raises(InputError, match="encoder must be 'auto', True"):
        ChainCRF(encoder=3).fit(X, Y)
    with pytest.raises(InputError, match="the limit with an encoder is 500,000"):
        ChainCRF(encoder=folder).fit([["a", "b"] * 130_000] * 2, [["O", "B-X"] * 130_000] * 2)
    with pytest.raises(InputError, match="vector_scale must be"):
        ChainCRF(encoder=folder, vector_scale=0).fit(X, Y)


@pytest.mark.parametrize(
    "name", [True, pytest.param("distilbert/distilbert-base-uncased", marks=pytest.mark.pytorch)]
)
def test_a_real_encoder_gains_on_real_text(corpora, name):
    """It is downloaded, so it runs only where the real corpora do."""
    X, y, _ = stanal.read_conll(corpora / "wnut17" / "emerging.dev.conll")
    plain, dense = (
        ChainCRF(encoder=each).fit(X[:100], y[:100]).score(X[100:300], y[100:300])
        for each in (None, name)
    )
    assert dense > plain + 0.15
