import json
import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper

import stanal
from stanal import Embeddings, InputError
from stanal.features import encoder
from stanal.features.embeddings import DEFAULT

WORDS = ["[UNK]", "good", "fine", "bad", "poor"]
TABLE = np.array([[0, 0, 1], [1, 0, 0], [1, 0.1, 0], [0, 1, 0], [0.1, 1, 0]], dtype="f4")


def write_encoder(folder, table=TABLE):
    """One whose token states are rows of a table."""
    folder.mkdir(exist_ok=True)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "lookup",
        [helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    recipe = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
        **dict.fromkeys(["truncation", "padding", "normalizer", "post_processor", "decoder"]),
    }
    (folder / "tokenizer.json").write_text(json.dumps(recipe))
    encoder.open_encoder.cache_clear()
    return folder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("stanal.features.embeddings.cache_folder", lambda: tmp_path / "cache")
    return write_encoder(tmp_path / "an encoder")


def test_vectors_are_pooled_and_of_unit_length(folder):
    texts = ["good bad", "poor " * 256 + "good " * 9000, ""]
    found = Embeddings(folder).fit_transform(texts)
    assert found[0] == pytest.approx([0.5**0.5, 0.5**0.5, 0])
    assert found[1] == pytest.approx(TABLE[4] / np.linalg.norm(TABLE[4]), abs=1e-5)
    assert np.isfinite(found[2]).all()
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    write_encoder(folder)
    assert Embeddings(folder).fit_transform(texts)[0] == pytest.approx([1, 0, 0])


def test_the_cache_saves_work_and_changes_nothing(folder, tmp_path, monkeypatch):
    texts, encoded, encode = ["good", "bad", "good"], [], encoder.Encoder.encode
    monkeypatch.setattr(encoder.Encoder, "encode", lambda e, t: encoded.extend(t) or encode(e, t))
    first = Embeddings(folder).fit_transform(texts)
    assert (Embeddings(folder).fit_transform([*texts, "fine"])[:3] == first).all()
    assert encoded == ["a", "bad", "good", "a", "fine"]  # a fit asks for one, to learn the width
    next((tmp_path / "cache/embeddings").glob("*/*.db")).write_bytes(b"damaged" * 999)
    for _ in range(2):
        assert (Embeddings(folder).fit_transform(texts) == first).all()
    assert encoded.count("good") == 2


@pytest.mark.parametrize("recipe", ["embeddings", "embeddings+tfidf"])
def test_the_model_file_records_its_encoder(folder, cli, recipe):
    pd.DataFrame({"text": WORDS[1:], "label": ["pos", "", "neg", ""]}).to_csv("data.csv")
    cli("fit", "data.csv", "--features", recipe, "--encoder", folder, "--out", "model.nc")
    assert stanal.load("model.nc").predict(["fine", "poor"]).tolist() == ["pos", "neg"]
    write_encoder(folder, TABLE[::-1].copy())
    assert "not the one" in cli("predict", "model.nc", "data.csv", status=1).err
    shutil.rmtree(folder)
    encoder.open_encoder.cache_clear()
    assert "no encoder folder" in cli("predict", "model.nc", "data.csv", status=1).err


def test_broken_encoders_are_named(folder):
    (folder / "model.onnx").write_text("not a network")
    with pytest.raises(InputError, match="does not run"):
        Embeddings(folder).fit_transform(["good"])
    with pytest.raises(InputError, match="needs the files"):
        Embeddings(folder.parent).fit()


def test_the_default_encoder_knows_meaning(corpora):
    """It is downloaded, so it runs only where the real corpora do."""
    vectors = Embeddings().fit_transform(["I lost my card", "My card is missing", "Nice weather"])
    assert vectors[0] @ vectors[1] > 0.6 > 0.3 > vectors[0] @ vectors[2]
    texts, model = (
        [f"Order {number} is late" for number in range(30)],
        encoder.open_encoder(DEFAULT),
    )
    assert np.array_equal(model.encode(texts), [model.encode([text])[0] for text in texts])
