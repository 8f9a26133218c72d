import hashlib
import json
import os
import shutil
import subprocess
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper

import stanal
from stanal import Embeddings, InputError
from stanal.features import encoder, encoder_files
from stanal.features.encoder_files import DEFAULT

WORDS = ["[UNK]", "good", "fine", "bad", "poor"]
TABLE = np.array([[0, 0, 1], [1, 0, 0], [1, 0.1, 0], [0, 1, 0], [0.1, 1, 0]], dtype="f4")


def write_encoder(folder, table=TABLE, settings=None, **saving):
    """One whose token states are rows of a table. `settings` has its JSON files, by name."""
    folder.mkdir(exist_ok=True)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "lookup",
        [helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, folder / "model.onnx", **saving)
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    recipe = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
        **dict.fromkeys(["truncation", "padding", "normalizer", "post_processor", "decoder"]),
    }
    for name, content in {"tokenizer.json": recipe, **(settings or {})}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    forget_encoders()
    return folder


def forget_encoders():
    encoder.open_encoder.cache_clear()
    encoder.open_first_format.cache_clear()


def unit(vector):
    return pytest.approx(np.divide(vector, np.linalg.norm(vector)), abs=1e-5)


def vector_of(folder, text):
    return Embeddings(folder).fit_transform([text])[0]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("stanal.environment.cache_folder", lambda: tmp_path / "cache")
    return write_encoder(tmp_path / "an encoder")


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({}, [2, 1.1, 0]),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [1, 0, 0]),
        ({"pooling_mode": "cls"}, [1, 0, 0]),
        ({"pooling_mode_lasttoken": True}, [0, 1, 0]),
        ({"pooling_mode": "max"}, [1, 1, 0]),
        ({"pooling_mode": "weightedmean"}, [3, 3.2, 0]),
    ],
)
def test_vectors_are_pooled_as_the_settings_say(folder, stated, expected):
    write_encoder(folder, settings={"1_Pooling/config.json": stated})
    assert vector_of(folder, "good fine bad") == unit(expected)
    assert np.isfinite(vector_of(folder, "")).all()


def test_a_long_text_is_read_whole_up_to_the_limit(folder):
    pooling = {"1_Pooling/config.json": {"pooling_mode": "cls"}}
    write_encoder(folder, settings={"sentence_bert_config.json": {"max_seq_length": 2}, **pooling})
    assert vector_of(folder, "good poor bad poor") == unit([1, 1, 0])  # two windows' first tokens
    words = encoder_files.LONGEST // len("good ")
    assert vector_of(folder, "good " * words + "bad " * words) == unit([1, 0, 0])


@pytest.mark.parametrize("seed", range(20))
def test_pieces_fit_the_window_and_lose_nothing(seed):
    rng = np.random.default_rng(seed)
    text = "".join(rng.choice(list("abcdefg "), rng.integers(1, 400)))
    window = int(rng.integers(1, 60))
    parts = encoder_files.pieces(text, len, window)
    assert all(tokens == len(part) <= window for part, tokens in parts)
    assert "".join(part for part, _ in parts).replace(" ", "") == text.replace(" ", "")


def test_prompts_and_lower_case_are_followed(folder, tmp_path):
    prompts = {"prompts": {"document": "bad "}, "default_prompt_name": "document"}
    settings = {
        "config_sentence_transformers.json": prompts,
        "sentence_bert_config.json": {"do_lower_case": True},
    }
    assert vector_of(write_encoder(folder, settings=settings), "GOOD") == unit([1, 1, 0])
    # "query" and ":" are unknown tokens to it.
    assert vector_of(write_encoder(tmp_path / "e5-small-v2"), "good") == unit([1, 0, 2])


@pytest.mark.parametrize(
    ("file", "content", "named"),
    [
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "a Dense module"),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "mean"]}, "pooling cls and mean"),
        ("config_sentence_transformers.json", {"truncate_dim": 2}, "truncate_dim"),
    ],
)
def test_what_onnx_cannot_follow_is_refused_by_name(folder, file, content, named):
    with pytest.raises(InputError, match=named):
        vector_of(write_encoder(folder, settings={file: content}), "good")


def test_an_encoder_without_onnx_names_the_extra(folder, monkeypatch):
    monkeypatch.setattr(
        "stanal.features.encoder_files.find_spec", lambda n: "transformers" not in n
    )
    (folder / "model.onnx").rename(folder / "model.safetensors")
    with pytest.raises(InputError, match=r"no ONNX export.*pip install sentence-transformers"):
        vector_of(folder, "good")


def test_weights_in_a_second_file_tell_encoders_apart(folder, tmp_path):
    apart = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}
    other = write_encoder(tmp_path / "other", TABLE[::-1].copy(), **apart)
    write_encoder(folder, **apart)
    assert (folder / "model.onnx").read_bytes() == (other / "model.onnx").read_bytes()
    (folder / "model.onnx_data").rename(tmp_path / "blob")  # as the hub's cache holds it
    (folder / "model.onnx_data").symlink_to(tmp_path / "blob")
    assert vector_of(folder, "good") == unit(TABLE[1])
    assert vector_of(other, "good") == unit(TABLE[3])


def test_a_model_of_format_1_keeps_its_vectors(folder):
    """It read the first 256 tokens, by their mean, whatever a newer pooling key said."""
    write_encoder(folder, settings={"1_Pooling/config.json": {"pooling_mode": "max"}})
    files = [(folder / name).read_bytes() for name in ("tokenizer.json", "model.onnx")]
    checksum = hashlib.sha256(b"\0" + b"".join(hashlib.sha256(f).digest() for f in files))
    stored = Embeddings(folder)
    stored.adopt(
        {
            "source": str(folder),
            "revision": None,
            "reading": None,
            "sum": checksum.hexdigest(),
            "width": 3,
        }
    )
    assert stored.transform(["good " * 192 + "bad " * 999])[0] == unit([3, 1, 0])


def test_a_download_that_is_cut_short_is_taken_up_again(folder, tmp_path, monkeypatch):
    """With the pooling's file missing, the encoder would be read by the mean with no warning."""
    write_encoder(folder, settings={"1_Pooling/config.json": {"pooling_mode": "cls"}})
    files = [path.relative_to(folder).as_posix() for path in folder.rglob("*.*")]
    snapshot, failing = tmp_path / "snapshots/abc", {"1_Pooling/config.json"}

    def download(name, file, revision):
        if file in failing:
            raise OSError("503 Service Unavailable")
        (snapshot / file).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(folder / file, snapshot / file)

    def held(name, file, revision):
        return str(snapshot / file) if (snapshot / file).exists() else None

    monkeypatch.setattr("stanal.features.encoder_files.cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", held)
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda name, revision: files)
    with pytest.raises(InputError, match=r"Cannot get the encoder.*503"):
        vector_of("owner/name", "good bad")
    failing.clear()
    assert vector_of("owner/name", "good bad") == unit([1, 0, 0])
    failing.update(files)
    forget_encoders()
    assert vector_of("owner/name", "bad good") == unit([0, 1, 0])


@pytest.mark.parametrize("lacking", ["", "modules.json", "1_Pooling/config.json"])
def test_offline_an_encoder_is_used_only_with_its_settings(folder, tmp_path, monkeypatch, lacking):
    """Another program may have fetched only a part of it into the hub's cache."""
    stated = {
        "modules.json": [{"type": "models.Pooling", "path": "1_Pooling"}],
        "1_Pooling/config.json": {"pooling_mode": "cls"},
        "sentence_bert_config.json": {},
    }
    write_encoder(folder, settings={name: own for name, own in stated.items() if name != lacking})
    shutil.copytree(folder, snapshot := tmp_path / "hub/models--owner--name/snapshots" / ("a" * 40))
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs/main").write_text(snapshot.name)
    monkeypatch.setattr("stanal.features.encoder_files.cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    forget_encoders()
    if lacking:
        with pytest.raises(InputError, match=r"lacks its settings.*once with a network"):
            vector_of("owner/name", "good bad")
    else:
        assert vector_of("owner/name", "good bad") == unit([1, 0, 0])


def test_the_cache_saves_work_and_changes_nothing(folder, tmp_path, monkeypatch):
    texts, encoded, encode = ["good", "bad", "good"], [], encoder.Encoder.encode
    monkeypatch.setattr(encoder.Encoder, "encode", lambda e, t: encoded.extend(t) or encode(e, t))
    first = Embeddings(folder).fit_transform(texts)
    assert (Embeddings(folder).fit_transform([*texts, "fine"])[:3] == first).all()
    assert encoded == ["a", "bad", "good", "fine"]  # a fit asks for one, to learn the width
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
    forget_encoders()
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
    texts = [f"Order {number} is late" for number in range(30)]
    model = encoder.open_encoder(DEFAULT)
    assert np.array_equal(model.encode(texts), [model.encode([text])[0] for text in texts])


@pytest.mark.pytorch
@pytest.mark.parametrize("pooling", ["mean", "cls", "max"])
def test_the_extra_gives_the_library_s_vectors(tmp_path, pooling):
    import sentence_transformers as library

    base = library.SentenceTransformer("intfloat/e5-small-v2")
    modules = [base[0], library.models.Pooling(384, pooling), library.models.Dense(384, 64)]
    model, texts = library.SentenceTransformer(modules=modules), ["I lost my card", "Nice weather"]
    model.save(str(tmp_path / "e5-small-mine"))
    expected = model.encode(texts, prompt="query: ", normalize_embeddings=True)
    found = Embeddings(tmp_path / "e5-small-mine").fit_transform(texts)
    assert found == pytest.approx(expected, abs=1e-5)


def test_an_encoder_that_onnx_cannot_run_is_handed_to_the_library(tmp_path, monkeypatch):
    """A stand-in for the library knows two words, and reads six at once."""
    read = []

    class SentenceTransformer:
        max_seq_length = 6

        def __init__(self, folder, local_files_only):
            assert (folder, local_files_only) == (str(tmp_path), True)

        def tokenizer(self, text, verbose):
            return {"input_ids": text.split()}

        def encode(self, texts, prompt, show_progress_bar):
            read.extend(prompt + text for text in texts)
            return np.array([[text.count("good"), text.count("bad")] for text in texts], "f4")

    library = ModuleType("sentence_transformers")
    library.__spec__, library.SentenceTransformer = (
        ModuleSpec(library.__name__, None),
        SentenceTransformer,
    )
    monkeypatch.setitem(sys.modules, library.__name__, library)
    monkeypatch.setattr("stanal.environment.cache_folder", lambda: tmp_path.parent / "cache")
    prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    (tmp_path / "modules.json").write_text("[]")
    (tmp_path / "model.safetensors").touch()
    forget_encoders()
    assert vector_of(tmp_path, "good bad bad") == unit([1, 2])
    read.clear()
    vector_of(tmp_path, "good " * 20)
    assert "".join(read).count("good") == 20
    assert all(text.startswith("query: ") and len(text.split()) <= 6 for text in read)


def test_the_picture_of_the_words_has_words(folder, tmp_path):
    texts, y = ["good fine", "fine", "good", "bad poor", "poor", "bad"] * 3, [1, 1, 1, 0, 0, 0] * 3
    model = stanal.HierarchicalLogistic(vectorizer=Embeddings(folder), method="approximate")
    model.fit(texts, y).save(tmp_path / "model.nc")
    [axes] = stanal.plots.plot_words(stanal.load(tmp_path / "model.nc")).axes
    words = [label.get_text() for label in axes.get_yticklabels()]
    assert set(words[:2]) == {"good", "fine"}
    assert np.sign(axes.lines[-1].get_xdata()).tolist() == [1, 1, -1, -1]

    design = {"strategies": ["random"], "initial": 2, "budget": 4, "repeats": 1, "n_jobs": 1}
    stanal.studies.study_active(texts, y, model=model, out=tmp_path / "study", **design)
    [run] = (tmp_path / "study/runs").iterdir()
    [panel] = json.loads(run.read_text())["result"]["portrait"]["words"]["panels"]
    assert set(panel["words"]) == set(words)


@pytest.mark.parametrize(("given", "expected"), [(None, "1"), ("0", "0")])
def test_telemetry_is_off_before_its_libraries_are_imported(folder, given, expected):
    names = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY"}
    watched = f"""
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] in {names}:
        print(arguments[0], os.environ.get({names}[arguments[0]]))
        os.environ[{names}[arguments[0]]] = "1"  # so that this test itself sends nothing
sys.addaudithook(watch)
import stanal
stanal.Embeddings({str(folder)!r}).fit()
import huggingface_hub
"""
    others = {key: value for key, value in os.environ.items() if key not in names.values()}
    own = {} if given is None else dict.fromkeys(names.values(), given)
    own["STANAL_CACHE"] = str(folder.parent / "cache")  # empty, so that the encoder has to run
    seen = subprocess.check_output([sys.executable, "-c", watched], env=others | own, text=True)
    first = dict(line.split() for line in reversed(seen.splitlines()))
    assert first == dict.fromkeys(names, expected)
