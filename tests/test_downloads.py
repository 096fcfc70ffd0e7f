"""Downloading and caching, with small made-up files on a loopback server."""

import gzip
import hashlib
import io
import struct
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bayescl.data import datasets
from bayescl.data.catalogue import load_scenario
from bayescl.data.datasets import Source
from bayescl.data.downloads import DataError

IMAGES = "train-images-idx3-ubyte.gz"
ARCHIVE = "cifar-10-binary.tar.gz"
PAGE = b"\n<!DOCTYPE html><html>Please log in</html>"


def idx(array, shape=None):
    shape = shape or array.shape
    return struct.pack(f">4B{len(shape)}I", 0, 0, 8, len(shape), *shape) + array.tobytes()


def md5(content):
    return hashlib.md5(content).hexdigest()


def cifar_archive(records):
    buffer = io.BytesIO()
    names = [f"data_batch_{i}.bin" for i in range(1, 6)] + ["test_batch.bin"]
    members = dict(zip(names, map(bytes, np.split(records, 6)), strict=True))
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in (members | {"readme.html": PAGE}).items():
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


rng = np.random.default_rng(0)
PIXELS = rng.integers(256, size=(240, 5, 5), dtype=np.uint8)
LABELS = np.arange(240, dtype=np.uint8) % 10
RECORDS = np.column_stack([LABELS[:60], rng.integers(256, size=(60, 3072), dtype=np.uint8)])
UNPACKED = {
    IMAGES: idx(PIXELS[:200]),
    "train-labels-idx1-ubyte.gz": idx(LABELS[:200]),
    "t10k-images-idx3-ubyte.gz": idx(PIXELS[200:]),
    "t10k-labels-idx1-ubyte.gz": idx(LABELS[200:]),
}
FILES = {name: gzip.compress(content) for name, content in UNPACKED.items()}
FILES[ARCHIVE] = cifar_archive(RECORDS)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        content = self.server.files.get(self.path[1:])
        if content is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content[: self.server.hang_up_after])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Point every data set at a local server, and the cache at an empty folder."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requested, server.hang_up_after = dict(FILES), [], None
    server.url = f"http://127.0.0.1:{server.server_port}/"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    source = Source(server.url, {name: md5(content) for name, content in UNPACKED.items()})
    cifar = Source(server.url, {ARCHIVE: md5(FILES[ARCHIVE])})
    sources = {"mnist": source, "fashion-mnist": source, "cifar10": cifar}
    monkeypatch.setattr(datasets, "SOURCES", sources)
    monkeypatch.setenv("BAYESCL_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "folder"), [("split-mnist", "mnist"), ("split-fashion", "fashion-mnist")]
)
def test_files_are_downloaded_once(name, folder, server, tmp_path, capsys):
    load_scenario(name)
    task = load_scenario(name)[1]
    assert len(server.requested) == 4
    assert {path.name for path in tmp_path.rglob("*")} == {folder, *UNPACKED}
    assert_array_equal(task.test.X, PIXELS[200:][np.isin(LABELS[200:], [2, 3])])
    assert np.bincount(task.validation.y).tolist() == [0, 0, 2, 2]
    assert task.train.X.shape == (36, 5, 5)
    assert task.train.X.dtype == np.uint8
    assert capsys.readouterr().out == ""


def test_cifar_records_become_colour_planes():
    task = load_scenario("split-cifar10")[4]
    assert task.test.y.tolist() == [8, 9]
    assert task.train.X.shape == (8, 3, 32, 32)
    assert task.test.X[1, 2, 3, 4] == RECORDS[59, 1 + 2 * 1024 + 3 * 32 + 4]


BAD_IMAGES = {
    "page": (PAGE, "web page"),
    "empty": (b"", "empty"),
    "foreign": (b'{"error": "denied"}', "not an IDX file"),
    "truncated": (FILES[IMAGES][:2000], "truncated"),
    "half a header": (gzip.compress(UNPACKED[IMAGES][:9]), "truncated"),
    "claims more": (gzip.compress(idx(PIXELS[:200], (201, 5, 5))), "header claims 5,025"),
    "claims less": (gzip.compress(idx(PIXELS[:200], (199, 5, 5))), "holds more"),
    "claims terabytes": (gzip.compress(idx(PIXELS, (2**32 - 1, 99, 99))), "far more"),
    "other pixels": (gzip.compress(idx(PIXELS[1:201])), "checksum"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_IMAGES.values(), ids=BAD_IMAGES)
def test_bad_download_leaves_nothing_and_a_retry_works(content, cause, server, tmp_path):
    server.files[IMAGES] = content
    with pytest.raises(DataError, match=f"{IMAGES} was discarded: .*{cause}"):
        load_scenario("split-mnist")
    assert list(tmp_path.iterdir()) == []
    server.files = FILES
    assert len(load_scenario("split-mnist")) == 5


@pytest.mark.parametrize(("content", "cause"), BAD_IMAGES.values(), ids=BAD_IMAGES)
def test_bad_file_in_the_cache_is_reported_and_kept(content, cause, server, tmp_path):
    path = tmp_path / "mnist" / IMAGES
    path.parent.mkdir()
    path.write_bytes(content)
    with pytest.raises(DataError, match=f"{IMAGES}: .*{cause}"):
        load_scenario("split-mnist")
    assert path.read_bytes() == content
    assert server.requested == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [(PAGE, "web page"), (FILES[ARCHIVE][:9000], "checksum"), (None, "answered 404")],
    ids=["page", "truncated", "missing"],
)
def test_bad_cifar_download_leaves_nothing(content, cause, server, tmp_path):
    server.files[ARCHIVE] = content
    with pytest.raises(DataError, match=cause):
        load_scenario("split-cifar10")
    assert list(tmp_path.iterdir()) == []


def test_connection_lost_midway_leaves_nothing(server, tmp_path):
    server.hang_up_after = 100_000
    with pytest.raises(DataError, match=r"cut short|truncated"):
        load_scenario("split-cifar10")
    assert list(tmp_path.iterdir()) == []


def test_without_a_network_the_error_says_which_files_go_where(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(DataError, match="no connection") as caught:
        load_scenario("split-mnist")
    for needed in [*UNPACKED, server.url, str(tmp_path / "mnist")]:
        assert needed in str(caught.value)
    assert "\n" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_unpacked_files_in_the_cache_need_no_download(server, tmp_path):
    (tmp_path / "mnist").mkdir()
    for name, content in UNPACKED.items():
        (tmp_path / "mnist" / name.removesuffix(".gz")).write_bytes(content)
    assert len(load_scenario("split-mnist")) == 5
    assert server.requested == []


def test_unwritable_cache_names_the_variable(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BAYESCL_DATA", str(tmp_path / "file"))
    with pytest.raises(DataError, match="set BAYESCL_DATA"):
        load_scenario("split-mnist")


@pytest.mark.parametrize("setting", [None, "class", "task"])
def test_permuted_mnist_shuffles_all_parts_alike(setting):
    scenario = load_scenario("permuted-mnist", setting=setting)
    assert (len(scenario), scenario.setting) == (10, setting or "domain")
    assert_array_equal(scenario[0].test.X, PIXELS[200:])
    assert len({task.test.X.tobytes() for task in scenario}) == 10

    def pixel_columns(task):
        X = np.concatenate([task.train.X, task.validation.X, task.test.X])
        return sorted(X.reshape(240, 25).T.tolist())

    assert pixel_columns(scenario[-1]) == pixel_columns(scenario[0])
    assert_array_equal(scenario[-1].test.y, LABELS[200:])


def test_permuted_tasks_are_built_on_demand_from_the_seed():
    endless = load_scenario("permuted-mnist", tasks=10**9)
    assert_array_equal(endless[2:][1].test.X, load_scenario("permuted-mnist")[3].test.X)
    assert (endless[3].test.X != load_scenario("permuted-mnist", seed=1)[3].test.X).any()


def test_cifar100_takes_the_fine_label(tmp_path, monkeypatch):
    (archive := tmp_path / "cifar100" / "cifar-100-binary.tar.gz").parent.mkdir()
    with tarfile.open(archive, "w:gz") as tar:
        for name, rows in (("train", 40), ("test", 20)):
            records = b"".join(bytes([19, i % 20, *[i % 20] * 3072]) for i in range(rows))
            (member := tarfile.TarInfo(f"cifar-100-binary/{name}.bin")).size = len(records)
            tar.addfile(member, io.BytesIO(records))
    source = Source("unused", {archive.name: hashlib.md5(archive.read_bytes()).hexdigest()})
    monkeypatch.setitem(datasets.SOURCES, "cifar100", source)
    monkeypatch.setenv("BAYESCL_DATA", str(tmp_path))
    X, y = load_scenario("split-cifar100")[1].test
    assert X[:, 2, 31, 31].tolist() == y.tolist() == list(range(10, 20))


def test_banking77_keeps_quoted_line_breaks_and_checks_its_files(tmp_path, monkeypatch):
    table = b'text,category\r\n"Hi,\nhelp",card\r\nlost,card\r\nrate?,fees\r\ncost,fees\r\n'
    (tmp_path / "banking77").mkdir()
    for name in (names := ["train.csv", "test.csv"]):
        (tmp_path / "banking77" / name).write_bytes(table)
    monkeypatch.setenv("BAYESCL_DATA", str(tmp_path))
    with pytest.raises(DataError, match="checksum"):
        load_scenario("banking77")
    checksums = dict.fromkeys(names, hashlib.sha256(table).hexdigest())
    monkeypatch.setitem(datasets.TEXT_SOURCES, "banking77", ("unused", checksums))
    assert load_scenario("banking77")[0].test.X.tolist() == ["Hi,\nhelp", "lost", "rate?", "cost"]
