"""A text backbone follows its own files, keeps to them, and says what it leaves out."""

import json
import shutil
import warnings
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
    assert model.merge(small(folder).fit(TEXTS, LABELS)).class_count_.sum() == 8
    edit(folder / "config_sentence_transformers.json", **PROMPT)
    older = replace(older, fingerprint=pretrained.hash_files(folder))
    assert_allclose(older.embed(["card"])[0], states("card").mean(0), atol=1e-5)


def test_long_texts_are_cut_aloud_or_read_in_pieces(folder):
    edit(folder / "sentence_bert_config.json", max_seq_length=5)
    texts = ["tea tea tea card lost", "rain"]
    with pytest.warns(UserWarning, match="first 5 tokens.* 1 of these 2"):
        cut = Backbone(folder).embed(texts)
    with warnings.catch_warnings(action="error"):
        assert_allclose(Backbone(folder, long_texts="cut").embed(texts), cut)
        whole = Backbone(folder, long_texts="mean").embed(texts)
    expected = torch.cat([states("tea tea tea"), states("card lost")]).mean(0)
    assert_allclose(whole, [expected, cut[1]], atol=1e-5)


def test_the_command_reads_long_texts_in_pieces(run, folder):
    edit(folder / "sentence_bert_config.json", max_seq_length=5)
    rows = [f"tea tea tea {text},{label}\n" for text, label in zip(TEXTS, LABELS, strict=True)]
    Path("a.csv").write_text("".join(["text,label\n", *rows]))
    line = f"learn m a.csv --text text --features {folder} --set n_features=16"
    assert not run(f"{line} --long-texts mean").err
    assert "Nothing changed" in run(line).out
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


def test_it_runs_without_tf32_and_puts_the_switch_back(monkeypatch):
    seen, pool, cudnn = [], pretrained._pool, torch.backends.cudnn
    monkeypatch.setattr(pretrained, "_pool", lambda *a: seen.append(cudnn.allow_tf32) or pool(*a))
    Backbone(WORDS).embed(TEXTS)
    assert (seen, cudnn.allow_tf32) == ([False], True)
