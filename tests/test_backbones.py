"""Backbones, on tiny networks that need no download, and in the slow tests on real ones."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.datasets import load_sample_image

from bayescl import Backbone, ConjugateCL, Replay, evaluate, load, make_scenario
from bayescl.core.registry import get_method
from bayescl.core.runtime import seeded
from bayescl.encoders import pretrained

transformers = pytest.importorskip("transformers")

FOLDER = Path(__file__).parent / "fixtures" / "backbone"
WORDS = str(FOLDER / "network")  # a BERT with random weights, which knows only these words
TOPICS = {"card": "card lost stolen", "rain": "rain sun wind", "food": "soup bread tea"}
RNG = np.random.default_rng(0)
LABELS = np.repeat(list(TOPICS), 20)
TEXTS = [" ".join(RNG.choice(TOPICS[label].split(), RNG.integers(4, 12))) for label in LABELS]


def small(**settings):
    return ConjugateCL(**{"features": WORDS, "n_features": 32, "random_state": 0} | settings)


@pytest.fixture
def embedded(monkeypatch):
    """The size of every batch that reaches a network."""
    sizes, call = [], pretrained.Pretrained.__call__
    monkeypatch.setattr(
        pretrained.Pretrained, "__call__", lambda self, X: sizes.append(len(X)) or call(self, X)
    )
    return sizes


def test_a_text_is_the_mean_of_its_tokens_whatever_its_batch():
    network = transformers.AutoModel.from_pretrained(WORDS)
    tokenise = transformers.AutoTokenizer.from_pretrained(WORDS)
    alone = [network(**tokenise(t, return_tensors="pt")).last_hidden_state[0] for t in TEXTS[:5]]
    expected = torch.stack([states.mean(0) for states in alone]).detach()
    assert_allclose(Backbone(WORDS).embed([*TEXTS, "tea " * 5000])[:5], expected, atol=1e-5)


def test_each_row_is_embedded_once_in_a_call_and_once_in_an_experiment(
    embedded, monkeypatch, tmp_path
):
    assert small().fit(TEXTS, LABELS).score(TEXTS, LABELS) > 0.95
    assert sum(embedded) == 2 * len(TEXTS)
    embedded.clear()
    monkeypatch.setenv("BAYESCL_DATA", str(tmp_path))
    scenario = make_scenario(TEXTS, LABELS, validation_fraction=0)
    assert evaluate(small(), scenario).nll == evaluate(small(), scenario).nll
    assert sum(embedded) <= len(TEXTS)


@pytest.mark.parametrize("name", ["replay", "protocl", "vcl", "ewc", "vargp"])
def test_other_learners_take_it_as_their_encoder(name, tmp_path):
    method = get_method(name)
    method(**method._tiny_settings, encoder=WORDS, random_state=0).fit(TEXTS, LABELS).save(
        tmp_path / "m"
    )
    assert load(tmp_path / "m").score(TEXTS, LABELS) > 0.9


def test_a_checkpoint_needs_no_argument_and_notices_changed_weights(tmp_path):
    copy = shutil.copytree(WORDS, tmp_path / "network")
    model = small(features=copy).fit(TEXTS, LABELS)
    model.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict_proba(TEXTS), model.predict_proba(TEXTS))
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + np.float32(0.5).tobytes())
    with pytest.raises(ValueError, match="not the backbone"):
        load(tmp_path / "model")
    assert load(tmp_path / "model", features=WORDS).score(TEXTS, LABELS) > 0.95  # a true copy


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.safetensors")), ids=lambda file: file.stem)
def test_a_frozen_checkpoint_has_its_rows_and_its_description(file):
    model = load(file, features="words" if "words" in file.stem else WORDS)
    is_described = not file.stem.startswith("v2")
    assert model.class_count_.tolist() == ([2, 0, 2] if is_described else [20, 20])
    said = model.answer(["card lost", "sun wind", "soup bread tea"])
    assert said.labels.tolist()[: 2 + is_described] == ["card", "rain", "food"][: 2 + is_described]
    assert said.typicality is not None
    assert model.partial_fit(TEXTS[40:], LABELS[40:]).score(TEXTS, LABELS) > 0.95


def test_the_ledger_knows_texts_before_they_are_embedded(embedded):
    model = small(ledger=True).fit(TEXTS, LABELS).partial_fit(TEXTS[::-1], LABELS[::-1])
    assert sum(embedded) == len(TEXTS)
    assert model.unlearn(TEXTS[:7], LABELS[:7]).sums_.moments.counts.sum() == 53


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    """A half-precision ViT with a classifier and no pooler, as checkpoints often are."""
    folder, sizes = tmp_path_factory.mktemp("vit"), {"hidden_size": 16, "intermediate_size": 16}
    config = transformers.ViTConfig(
        image_size=16, patch_size=8, num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    with seeded(0):
        transformers.ViTForImageClassification(config).half().save_pretrained(folder)
    recipe = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    (folder / "preprocessor_config.json").write_text(json.dumps(recipe))
    return str(folder)


def test_files_images_and_arrays_give_the_same_vectors(vit, tmp_path):
    pixels = RNG.integers(256, size=(2, 30, 20, 3), dtype=np.uint8)
    images, paths = list(map(Image.fromarray, pixels)), [tmp_path / "a.png", tmp_path / "b.png"]
    for image, path in zip(images, paths, strict=True):
        image.save(path)
    expected = Backbone(vit).embed(images)
    for X in (paths, pixels, pixels.transpose(0, 3, 1, 2), pixels / 255):
        assert_allclose(Backbone(vit).embed(X), expected, atol=1e-5)
    assert small(features=vit).fit(paths, [0, 1]).encoder_.backbone.pooling == "cls"
    for X, cause in [(pixels - 128.0, "Do not normalise"), (["a cat"], "takes image files")]:
        with pytest.raises(ValueError, match=cause):
            Backbone(vit).embed(X)
    with pytest.raises(ValueError, match="would be random"):
        Backbone(vit, pooling="pooler").embed(images)


@pytest.mark.parametrize(
    ("model", "X", "cause"),
    [
        (Replay(), TEXTS, "text needs a backbone"),
        (small(), np.ones((60, 16)), "takes a list of strings"),
        (small(), [*TEXTS[1:], None], "Row 59"),
        (small(), "card", "even of one"),
        (small(features="./absent"), TEXTS, "no folder"),
    ],
    ids=["no backbone", "numbers", "missing", "one string", "no folder"],
)
def test_mistakes_are_explained(model, X, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, LABELS)


@pytest.mark.parametrize(("status", "cause"), [(404, "no such model"), (None, "Cannot reach")])
def test_an_unknown_name_and_no_network_are_told_apart(monkeypatch, status, cause):
    def fail(*args, **options):
        error = OSError() if status else Exception("403 from a proxy")
        error.response = status and SimpleNamespace(status_code=status)
        raise error

    monkeypatch.setattr("huggingface_hub.snapshot_download", fail)
    with pytest.raises((ValueError, OSError), match=cause):
        Backbone("some/model").embed(TEXTS)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda name: None)
    with pytest.raises(ValueError, match="extra `pretrained`"):
        Backbone("some/model").embed(TEXTS)


@pytest.mark.slow
def test_minilm_follows_its_model_card():
    name, texts = "sentence-transformers/all-MiniLM-L6-v2", ["Where is my card?", "Hi"]
    network = transformers.AutoModel.from_pretrained(name)
    tokenise = transformers.AutoTokenizer.from_pretrained(name)
    means = [network(**tokenise(t, return_tensors="pt")).last_hidden_state.mean(1) for t in texts]
    expected = torch.nn.functional.normalize(torch.cat(means)).detach()
    assert_allclose(Backbone(name).embed(texts), expected, atol=1e-5)


@pytest.mark.skipif(os.environ.get("BAYESCL_TEST_HUB") != "1", reason="large downloads")
@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50"])
def test_an_image_backbone_gives_what_its_own_classifier_reads(name):
    photo = Image.fromarray(load_sample_image("flower.jpg"))
    network = transformers.AutoModelForImageClassification.from_pretrained(name)
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(photo, return_tensors="pt")
    with torch.no_grad():
        ours = network.classifier(torch.tensor(Backbone(name).embed([photo])))
        assert_allclose(ours, network(**inputs).logits, atol=1e-3)


@pytest.mark.slow
def test_dinov2_gives_its_class_token():
    name, photo = "facebook/dinov2-small", Image.fromarray(load_sample_image("china.jpg"))
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(photo, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state[:, 0]
    assert_allclose(Backbone(name).embed([photo]), expected.detach(), atol=1e-4)
