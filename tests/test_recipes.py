"""A text backbone follows its own files, keeps to them, and says what it leaves out."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from bayescl import Backbone, ConjugateCL, load
from bayescl.encoders import pretrained

transformers = pytest.importorskip("transformers")

WORDS = Path(__file__).parent / "fixtures" / "backbone" / "network"
TEXTS, LABELS = ["card lost", "card stolen", "rain sun", "sun wind"], list("aabb")
PROMPT = {"prompts": {"query": "tea "}, "default_prompt_name": "query"}


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(WORDS, tmp_path / "network"))


def edit(path, **changes):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def states(text):
    tokens = transformers.AutoTokenizer.from_pretrained(WORDS)(text, return_tensors="pt")
    return transformers.AutoModel.from_pretrained(WORDS)(**tokens).last_hidden_state[0].detach()


def small(features):
    return ConjugateCL(features=features, n_features=16, random_state=0)


def test_the_prompt_the_case_and_the_dimensions_are_followed(folder):
    edit(folder / "config_sentence_transformers.json", **PROMPT, truncate_dim=5)
    edit(folder / "tokenizer_config.json", do_lower_case=False)
    edit(folder / "sentence_bert_config.json", do_lower_case=True)
    expected = states("tea card lost")[:, :5]
    assert_allclose(Backbone(folder).embed(["CARD lost"])[0], expected.mean(0), atol=1e-5)
    edit(folder / "1_Pooling/config.json", include_prompt=False)
    assert_allclose(Backbone(folder).embed(["CARD lost"])[0], expected[2:].mean(0), atol=1e-5)


def test_a_tokeniser_that_pads_on_the_left_changes_nothing(folder):
    edit(folder / "tokenizer_config.json", padding_side="left")
    vector = Backbone(folder).embed(["tea", "rain " * 9])[0]
    assert_allclose(vector, states("tea").mean(0), atol=1e-5)


def test_a_model_keeps_its_recipe_whatever_files_come_later(folder):
    model = small(folder).fit(TEXTS, LABELS)
    expected = model.predict_proba(TEXTS)
    model.save(folder / "mine.safetensors")
    edit(folder / "config_sentence_transformers.json", **PROMPT)
    assert_allclose(load(folder / "mine.safetensors").predict_proba(TEXTS), expected)
    with pytest.raises(ValueError, match="different feature maps"):
        model.merge(small(folder).fit(TEXTS, LABELS))


def test_an_older_model_keeps_its_older_reading_and_still_merges(folder):
    edit(folder / "sentence_bert_config.json", max_seq_length=30)
    older = Backbone(folder, fingerprint=pretrained.hash_files(folder))
    model = small(folder).fit(TEXTS, LABELS)
    reader = replace(model.encoder_.reader, backbone=replace(older, pooling="mean"))
    model._keep_encoder(replace(model.encoder_, reader=reader))
    newer = small(Backbone(folder, long_texts="cut")).fit(TEXTS, LABELS)
    assert model.merge(newer).class_count_.sum() == 8
    edit(folder / "config_sentence_transformers.json", **PROMPT)
    older = replace(older, fingerprint=pretrained.hash_files(folder))
    assert_allclose(older.embed(["card"])[0], states("card").mean(0), atol=1e-5)


def test_long_texts_are_read_in_pieces_unless_cut(folder):
    edit(folder / "sentence_bert_config.json", max_seq_length=5)
    texts = ["tea tea tea card lost", "rain", "", "sun wind rain"]
    cut = Backbone(folder, long_texts="cut").embed(texts)
    assert_allclose(cut[0], states("tea tea tea").mean(0), atol=1e-5)
    expected = torch.cat([states("tea tea tea"), states("card lost")]).mean(0)
    assert_allclose(Backbone(folder).embed(texts), [expected, *cut[1:]], atol=1e-5)


@pytest.mark.parametrize("file", sorted(WORDS.parent.glob("v[1-7]-backbone.safetensors")), ids=str)
def test_an_older_model_goes_on_cutting(file, tmp_path):
    load(file, features=WORDS).partial_fit(TEXTS, ["card"] * 4).save(tmp_path / "m")
    p = load(tmp_path / "m").predict_proba(["tea " * 600 + end * 600 for end in ("sun ", "card ")])
    assert_allclose(p[0], p[1], atol=1e-6)


def test_positions_that_start_after_the_padding(folder):
    sizes = {"hidden_size": 4, "num_attention_heads": 1, "num_hidden_layers": 1}
    config = transformers.RobertaConfig(max_position_embeddings=12, vocab_size=50, **sizes)
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
    transformers.RobertaModel(config).save_pretrained(folder)
    edit(folder / "sentence_bert_config.json", max_seq_length=12)
    long, fitting, shorter = Backbone(folder, long_texts="cut").embed(
        ["tea " * n for n in (30, 8, 7)]
    )
    assert_allclose(long, fitting, atol=1e-6)
    assert not np.allclose(long, shorter)


def test_pooling_modes_in_a_list(folder):
    edit(folder / "1_Pooling/config.json", pooling_mode=["cls"])
    assert_allclose(Backbone(folder).embed(["tea"])[0], states("tea")[0], atol=1e-5)
    edit(folder / "1_Pooling/config.json", pooling_mode=["max", "mean"])
    with pytest.raises(ValueError, match=r"max\+mean"):
        Backbone(folder).embed(["tea"])


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "modules.json"])
def test_a_half_copied_file_is_explained(folder, name):
    edit(folder / "modules.json")
    (folder / name).write_bytes((folder / name).read_bytes()[:-2] or b"[")
    with pytest.raises(ValueError, match="Cannot load a model"):
        Backbone(folder).embed(TEXTS)


def test_the_command_reads_long_texts_in_pieces(run, folder):
    edit(folder / "sentence_bert_config.json", max_seq_length=5)
    rows = [f"tea tea tea {text},{label}\n" for text, label in zip(TEXTS, LABELS, strict=True)]
    Path("a.csv").write_text("".join(["text,label\n", *rows]))
    line = f"learn m a.csv --text text --features {folder} --set n_features=16"
    assert not run(line).err
    assert "Nothing changed" in run(f"{line} --long-texts mean").out
    assert "100.0%" in run("predict m a.csv").err
    run(f"{line} --long-texts cut", refused="cannot change")


def test_many_unknown_tokens_get_a_warning():
    with pytest.warns(UserWarning, match="does not know 50%"):
        Backbone(WORDS).embed(["card 猫"])


def test_a_folder_without_a_tokeniser_is_refused(folder):
    for file in folder.iterdir():
        if file.name not in ("config.json", "model.safetensors"):
            file.unlink()
    with pytest.raises(ValueError, match=r"tokeni[sz]er|Cannot load"):
        Backbone(folder).embed(TEXTS)


def test_a_missing_library_is_explained(folder, monkeypatch):
    def lacking(*args, **options):
        raise ImportError("It requires the timm library.")

    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", lacking)
    with pytest.raises(ValueError, match="timm"):
        Backbone(folder).embed(np.zeros((1, 8, 8)))
