"""Exported models, run by ONNX Runtime as the guide runs them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_digits, load_sample_image, load_wine

from bayescl import Backbone, ConjugateCL, ConjugateRegressor, Replay, export
from bayescl.core.runtime import seeded
from bayescl.serving import export as exporting
from tests.commands import orders
from tests.test_backbones import LABELS, TEXTS, WORDS

onnxruntime = pytest.importorskip("onnxruntime")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.skipif(torch.__version__ < "2.9", reason="export needs a newer torch")


def in_the_guide(words):
    """The cell of code that has these words."""
    guide = json.loads((Path(__file__).parents[1] / "nbs/guides/serving.ipynb").read_bytes())
    [code] = (text for cell in guide["cells"] if words in (text := "".join(cell["source"])))
    return code


def assert_served_alike(model, path, inputs, given):
    session = onnxruntime.InferenceSession(path)
    outputs = dict(
        zip([o.name for o in session.get_outputs()], session.run(None, inputs), strict=True)
    )
    answers = model.answer(given)
    assert_allclose(outputs["probabilities"], answers.probabilities, atol=1e-4, rtol=0)
    assert_allclose(outputs["typicality"], answers.typicality, atol=1e-4, rtol=0)
    assert_array_equal(outputs.get("accepted"), answers.accepted)
    labels = np.array(json.loads(path.with_suffix(".labels.json").read_text()))
    assert_array_equal(labels[outputs["probabilities"].argmax(1)], answers.labels)
    return answers


def tokens(path, texts):
    from tokenizers import Tokenizer

    encoded = Tokenizer.from_file(str(path.with_suffix(".tokenizer.json"))).encode_batch(texts)
    return {
        "input_ids": [each.ids for each in encoded],
        "attention_mask": [each.attention_mask for each in encoded],
    }


def pixels(path, pictures):
    sizes = json.loads(path.with_suffix(".pictures.json").read_text())
    exec(in_the_guide("def resized"), guide := {"np": np})
    return {"pixels": np.stack([guide["resized"](picture, sizes) for picture in pictures])}


def crops(count):
    rng, pictures = np.random.default_rng(0), []
    labels = ["flower", "china"] * (count // 2)
    for label in labels:
        left, top, width, height = rng.integers([0, 0, 90, 90], [300, 150, 300, 270]).tolist()
        whole = Image.fromarray(load_sample_image(f"{label}.jpg"))
        pictures.append(whole.crop((left, top, left + width, top + height)))
    return pictures, labels


DIGITS, WINES = load_digits(), load_wine()
NUMBERS = {
    "embedding": (DIGITS.data, DIGITS.target, {"n_features": 64}),
    "fourier": (WINES.data, WINES.target, {"n_features": 64}),
    "identity": (WINES.data, WINES.target, {"covariance": "class"}),
    "conv": (DIGITS.images, DIGITS.target, {"n_features": 100}),
    "deep-conv": (DIGITS.images, DIGITS.target, {"n_features": 200, "mirror": True}),
}


@pytest.mark.parametrize("features", NUMBERS)
def test_vectors_and_images(features, tmp_path):
    X, y, settings = NUMBERS[features]
    X, y = X.astype(np.float32), np.array(list("qwertyuiop"))[y]  # not sorted as they arrive
    model = ConjugateCL(features=features, random_state=0, **settings)
    for label in np.unique(y)[::-1]:
        model.partial_fit(X[::3][y[::3] == label], y[::3][y[::3] == label])
    if features == "embedding":
        model.recalibrate(X[1::3], y[1::3], max_error=0.02)
    export(model, path := tmp_path / "new" / "m.onnx")
    queries = np.concatenate([X[2::3], (X[:40] + X[-40:]) / 2, 0 * X[:1], 1e3 * X[:1]])
    name = "pixels" if X.ndim > 2 else "vectors"
    answers = assert_served_alike(model, path, {name: queries}, queries)
    assert 0.1 < np.median(answers.typicality) < 0.9
    assert str(Path(exporting.__file__).parent).encode() not in path.read_bytes()


@pytest.mark.parametrize("features", ["fourier", "identity"])
def test_a_column_far_from_zero_goes_in_with_all_its_digits(features, tmp_path):
    X = WINES.data + np.eye(13)[0] * 3e8
    model = ConjugateCL(features=features, n_features=32, random_state=0).fit(X, WINES.target)
    export(model, path := tmp_path / "m.onnx")
    assert_served_alike(model, path, {"vectors": X}, X)


@pytest.mark.parametrize("long_texts", ["auto", "cut"])
def test_texts_with_a_recipe(long_texts, tmp_path):
    folder = shutil.copytree(WORDS, tmp_path / "network")
    prompts = {"prompts": {"query": "tea bread "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 12}')
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text('{"include_prompt": false}')
    model = ConjugateCL(features=Backbone(folder, long_texts=long_texts), n_features=32)
    model.fit(TEXTS, LABELS).describe({"wind": "wind"})
    export(model, path := tmp_path / "router.onnx")
    for texts in (["Card LOST"], [""], [*TEXTS[::7], "sun " * 500 + "card " * 301, "", " "]):
        assert_served_alike(model, path, tokens(path, texts), texts)

    without = "import sys; sys.modules.update(torch=None, transformers=None, bayescl=None)"
    code = "\n".join([without, in_the_guide("def route"), "print(json.dumps(route('sun card')))"])
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    [label], [p], [typicality], _ = model.answer(["sun card"])
    assert json.loads(printed) == pytest.approx([label, p.max(), typicality], abs=1e-4)


def test_pictures_through_a_backbone(tmp_path):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.ViTConfig(num_hidden_layers=1, image_size=32, patch_size=8, **sizes)
    with seeded(0):
        transformers.ViTModel(config).save_pretrained(tmp_path / "vit")
    transformers.BitImageProcessor(size={"shortest_edge": 37}, crop_size=32).save_pretrained(
        tmp_path / "vit"
    )
    pictures, labels = crops(40)
    model = ConjugateCL(features=tmp_path / "vit", n_features=16).fit(pictures[:30], labels[:30])
    export(model, path := tmp_path / "m.onnx")
    clear = pictures[0].copy()
    clear.putalpha(Image.linear_gradient("L").resize(clear.size))
    deep = Image.fromarray(np.asarray(pictures[1].convert("L"), np.uint16) * 250)
    icon, dim = Image.new("RGBA", (50, 60)), Image.fromarray(np.asarray(deep) // 16)
    icon.paste("white", (10, 10, 30, 40))
    pictures = [*pictures[30:], clear, clear.convert("LA"), clear.quantize(), icon, deep, dim]
    assert_served_alike(model, path, pixels(path, pictures), pictures)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:typicality rests")
@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"]
)
def test_the_default_backbones(name, tmp_path):
    rows, labels = crops(14) if "dino" in name else (TEXTS[::2], LABELS[::2])
    model = ConjugateCL(features=name, n_features=256).fit(rows[2:], labels[2:])
    export(model, path := tmp_path / "m.onnx")
    inputs = (pixels if "dino" in name else tokens)(path, rows[:2])
    assert_served_alike(model, path, inputs, rows[:2])


def test_the_rest_is_refused_and_nothing_is_written(tmp_path):
    table, numbers = orders(), (WINES.data, WINES.target)
    labels = table.pop("label")
    for model, cause in [
        (ConjugateCL(), "fitted"),
        (ConjugateCL(features="table", n_features=4).fit(table, labels), "'table' features"),
        (ConjugateCL(n_features=4).fit(table, labels), "'splines' features"),
        (ConjugateCL(features="words", n_features=0).fit(TEXTS, LABELS), "'words' features"),
        (ConjugateCL(features=torch.nn.Linear(13, 2)).fit(*numbers), "'module' features"),
        (ConjugateRegressor(n_features=4).fit(WINES.data[:2], [1, 2]), "too few rows"),
        (Replay(steps=1).fit(*numbers), "is a Replay"),
    ]:
        with pytest.raises(ValueError, match=cause):
            export(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_graph_that_disagrees_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "traceable", lambda mapping: lambda X: 1.1 * X)
    with pytest.raises(ValueError, match="differ from the library's"):
        export(ConjugateCL(features="identity").fit(WINES.data, WINES.target), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failing", ["m.v1", "m.v1.labels.json"])
def test_files_are_replaced_together_or_not_at_all(failing, tmp_path, monkeypatch):
    def refusing(draft, target, replace=Path.replace):
        if target.name == failing:
            raise PermissionError("in use")
        return replace(draft, target)

    model = ConjugateCL(features="identity").fit(WINES.data, WINES.target)
    before = {file: file.read_bytes() for file in export(model, tmp_path / "m.v1")}
    monkeypatch.setattr(Path, "replace", refusing)
    with pytest.raises(PermissionError):
        export(model.fit(WINES.data, WINES.target > 0), tmp_path / "m.v1")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_the_command(run):
    np.savez("few.npz", X=WINES.data[::40], y=WINES.target[::40])
    run("learn m few.npz --features identity")
    run("export m m", refused="checkpoint")
    printed = run("export m out/m.onnx")
    assert "m.labels.json" in printed.out
    assert "no typicality" in printed.err
    p, typicality = onnxruntime.InferenceSession("out/m.onnx").run(None, {"vectors": [[1.0] * 13]})
    assert p.sum() == pytest.approx(1)
    assert np.isnan(typicality).all()
