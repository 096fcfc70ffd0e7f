"""Image folders and .npz files."""

import io
import struct
import unicodedata
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from bayescl.data import files
from bayescl.data.catalogue import load_scenario
from bayescl.data.downloads import DataError
from bayescl.data.files import read_images
from bayescl.inputs.pictures import as_photograph

X, Y = np.arange(40.0).reshape(20, 2), np.array(["a", "b"] * 10)


@pytest.fixture(autouse=True)
def _in_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BAYESCL_DATA", "cache")


def save(path, mode="L", colour=0, size=(6, 4)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path)
    return path


def fill(*folders):
    """Five images in each folder, whose brightness is that folder's position."""
    for shade, folder in enumerate(folders):
        for i in range(5):
            save(f"photos/{folder}/{i}.png", colour=shade)


def test_untidy_folder():
    fill("red fox", unicodedata.normalize("NFD", "café"), ".thumbnails", "__MACOSX")
    save("photos/red fox/2019/big.JPG", "RGB", "red", (300, 200))
    for stray in [".DS_Store", "red fox/Thumbs.db", "red fox/._0.png", "red fox/notes.txt"]:
        Path("photos", stray).write_text("not an image")
    scenario = load_scenario("photos", class_order=["red fox", "café"])
    [task] = scenario
    assert scenario.name == "photos"
    assert (task.train.X.shape, task.train.X.dtype) == ((7, 3, 64, 64), np.uint8)
    assert sorted(task.test.y) == sorted(task.validation.y) == ["café", "red fox"]
    assert (task.train.X[task.train.y == "café"] == 1).all()
    assert load_scenario(Path("photos"), image_size=8)[0].test.X.shape == (2, 3, 8, 8)


def test_given_parts_are_used_whole():
    fill("Train/a", "Train/b", "val/a", "val/b", "test/a", "test/b")
    [task] = load_scenario("photos")
    for part, shade in [(task.train, 0), (task.validation, 2), (task.test, 4)]:
        assert part.X.shape == (10, 4, 6)
        assert_array_equal(part.X[:, 0, 0], shade + (part.y == "b"))


def test_train_can_be_a_class():
    fill("bus", "car", "train")
    assert [task.name for task in load_scenario("photos")] == ["bus, car", "train"]


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("a.png", "1", 1, [255]),
        ("a.png", "I;16", 100 * 257, [100]),
        ("a.png", "LA", (0, 0), [255]),
        ("a.png", "RGBA", (255, 0, 0, 128), [255, 127, 127]),
        ("a.gif", "P", (10, 20, 30), [10, 20, 30]),
        ("a.tif", "CMYK", (255, 0, 0, 0), [0, 255, 255]),
    ],
)
def test_pixels_are_those_a_viewer_shows(name, mode, colour, expected):
    assert read_images([save(name, mode, colour)])[..., 0, 0].ravel().tolist() == expected


def test_exif_rotation_is_applied():
    upright = np.arange(24, dtype=np.uint8).reshape(4, 6)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save("a.png", exif=exif)
    assert_array_equal(read_images(["a.png"])[0], upright)


@pytest.mark.parametrize("length", [0, 20, 1000])
def test_unreadable_image_is_named(length):
    fill("a", "b")
    buffer = io.BytesIO()
    Image.radial_gradient("L").save(buffer, "JPEG")
    Path("photos/b/broken.jpg").write_bytes(buffer.getvalue()[:length])
    with pytest.raises(DataError, match=r"broken\.jpg"):
        load_scenario("photos")


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        ([""], "photos has no class folders"),
        (["train/a", "test"], "test has no class folders"),
        (["train/cat", "test/Cat"], r"classes \['Cat'\]"),
    ],
)
def test_wrong_layout_is_explained(folders, cause):
    fill(*folders)
    with pytest.raises(ValueError, match=cause):
        load_scenario("photos")


def test_empty_class_is_named():
    fill("a")
    Path("photos/b").mkdir()
    with pytest.raises(ValueError, match="b has no images"):
        load_scenario("photos")


def test_decoded_copy_is_used_only_while_it_is_right(monkeypatch):
    monkeypatch.setattr(files, "CACHE_FROM", 1)
    fill("train/a", "test/a")
    first = load_scenario("photos")[0].test.X
    with monkeypatch.context() as patch:
        patch.delattr(files, "read_images")
        assert_array_equal(load_scenario(Path("photos").resolve())[0].test.X, first)
    save("photos/test/a/0.png", "RGB", (9, 9, 9))
    assert load_scenario("photos")[0].test.X.max() == 9
    [copy] = Path("cache/decoded").iterdir()
    copy.write_bytes(copy.read_bytes()[:200])
    assert load_scenario("photos")[0].test.X.max() == 9
    monkeypatch.setenv("BAYESCL_DATA", str(copy))  # A file, so nothing can be written under it
    assert load_scenario("photos")[0].test.X.max() == 9


def test_npz_with_and_without_a_test_part():
    np.savez("whole.npz", X=X, y=Y)
    np.savez("split.npz", x_train=X, y_train=Y[:, None], x_test=-X, y_test=Y)
    assert sorted(load_scenario("whole.npz")[0].test.y) == ["a", "a", "b", "b"]
    [task] = load_scenario("split.npz")
    assert_array_equal(task.test.X, -X)
    assert len(task.train.y) == 18


@pytest.mark.parametrize(
    ("arrays", "error", "cause"),
    [
        ({"X": X, "labels": Y}, ValueError, "no array 'y'"),
        ({"X_train": X, "y_train": Y, "X_test": X}, ValueError, "no array 'y_test'"),
        ({"X": X, "y": Y[1:]}, ValueError, "20 rows but y has 19"),
        ({"X": X, "y": Y.astype(object)}, DataError, "'y' .* pickle"),
    ],
)
def test_wrong_npz_is_explained(arrays, error, cause):
    np.savez("data.npz", **arrays)
    with pytest.raises(error, match=cause):
        load_scenario("data.npz")


def test_missing_and_truncated_npz():
    with pytest.raises(FileNotFoundError, match=r"data\.npz"):
        load_scenario("data.npz")
    np.savez("data.npz", X=X, y=Y)
    Path("data.npz").write_bytes(Path("data.npz").read_bytes()[:300])
    with pytest.raises(DataError, match="truncated"):
        load_scenario("data.npz")


def test_channels_can_be_fixed_whatever_the_files():
    grey, red = save("grey.png"), save("red.png", "RGB", "red", (9, 9))
    assert read_images([grey], colour=True).shape == (1, 3, 4, 6)
    assert read_images([grey, red], colour=False)[:, 0, 0].tolist() == [0, round(0.299 * 255)]


@pytest.mark.parametrize(
    ("name", "dtype", "low", "high"),
    [("a.png", "u2", 0, 4095), ("a.tif", "u2", 30_000, 30_300), ("a.tif", "i4", -1000, 2**24)],
)
@pytest.mark.filterwarnings("ignore:Some of these images have 8 bits")
def test_deep_images_keep_their_contrast_and_their_brightness(name, dtype, low, high):
    values = np.linspace(low, high, 256).reshape(16, 16).astype(dtype)
    Image.fromarray(values).save(name)
    Image.fromarray(values // 2).save(f"dim-{name}")
    for other in ([], [f"dim-{name}"], [save("plain.png", size=(16, 16))]):
        assert_allclose(read_images([*other, name])[-1], values / 257, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.webp"])
@pytest.mark.parametrize(("tag", "turns"), [(3, 2), (6, 1), (8, -1)])
def test_every_format_is_turned_upright_once(name, tag, turns):
    upright, exif = np.arange(24, dtype=np.uint8).reshape(4, 6), Image.Exif()
    exif[0x0112] = tag
    Image.fromarray(np.rot90(upright, turns)).save(name, exif=exif, lossless=True)
    assert_array_equal(read_images([name], colour=False)[0], upright)


def test_a_malformed_tag_does_not_stop_an_image_from_being_read():
    orientation, resolution_as_text = (0x0112, 3, 1, 6), (0x011A, 2, 3, 0x3237)
    tags = b"".join(struct.pack("<HHII", *tag) for tag in (orientation, resolution_as_text))
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.new("L", (6, 4)).save("a.png", exif=exif)
    assert read_images(["a.png"]).shape == (1, 6, 4)


@pytest.mark.parametrize(("ink", "ground"), [(255, 0), (0, 255)])
def test_a_shape_on_a_clear_ground_shows(ink, ground):
    icon = Image.new("LA", (4, 4), (ink, 0))
    icon.putpixel((0, 0), (ink, 255))
    icon.save("a.png")
    assert read_images(["a.png"])[0, 0, :2].tolist() == [ink, ground]


def save_png(name, width, height, depth, rows):
    """A colour PNG, as Pillow cannot or will not write it."""
    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    parts = b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + r for r in rows)), b"IEND"
    framed = (struct.pack(f">I{len(p)}sI", len(p) - 4, p, zlib.crc32(p)) for p in parts)
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def test_dim_colour_of_16_bits_keeps_its_shades():
    values = np.arange(0, 720, 10).reshape(4, 6, 3)
    save_png("a.png", 6, 4, 16, [row.astype(">u2").tobytes() for row in values])
    assert_allclose(read_images(["a.png"])[0], values.transpose(2, 0, 1) / 257, rtol=1e-6)
    assert len(np.unique(as_photograph("a.png"))) == values.size


@pytest.mark.parametrize("side", [9000, 20_000])
def test_a_picture_past_the_limit_is_refused_from_its_header(side):
    save_png("a.png", side, side, 8, [])
    with pytest.raises(OSError, match="80 megapixels"):
        read_images(["a.png"])


def test_no_split_of_an_npz_file_is_dropped():
    np.savez("dev.npz", X=X, y=Y, X_dev=-X, y_dev=Y, y_names=["a", "b"])
    assert_array_equal(load_scenario("dev.npz")[0].validation.X, -X)
    np.savez("extra.npz", X=X, y=Y, X_extra=-X, y_extra=Y)
    with pytest.raises(ValueError, match="'extra'"):
        load_scenario("extra.npz")
