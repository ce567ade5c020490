"""DataLoader, and load_mnist on small IDX files made here and on a server on loopback."""

import functools
import gzip
import hashlib
import http.server
import pickle
import struct
import threading

import numpy as np
import pytest

from funcgrad import nn
from funcgrad.nn import mnist
from tests.nn.references import assert_close


def test_batches_keep_the_structure():
    data = {"x": np.arange(10).reshape(5, 2), "y": (np.arange(5.0),)}
    loader = nn.DataLoader(data, batch_size=2)
    assert len(loader) == 3 and [batch["y"][0].tolist() for batch in loader] == [
        [0, 1],
        [2, 3],
        [4],
    ]
    next(iter(loader))["x"][:] = -1
    assert data["x"].min() == 0
    whole = nn.DataLoader(data, 2, drop_last=True)
    assert len(whole) == len(list(whole)) == 2
    assert list(nn.DataLoader(np.zeros((0, 3)), 2, shuffle=True)) == []


def test_shuffling_depends_on_seed_and_epoch_alone():
    def loader(seed):
        return nn.DataLoader((np.arange(20), -np.arange(20)), 6, shuffle=True, seed=seed)

    def order(loader):
        x, y = np.concatenate(list(loader), axis=1)
        assert (x == -y).all() and sorted(x) == list(range(20))
        return x.tolist()

    running, resumed = loader(1), loader(1)
    first, second = order(running), order(running)
    resumed.epoch = 1
    assert order(loader(1)) == first != second == order(resumed) != order(loader(2))


@pytest.mark.parametrize(
    "data, batch_size, words",
    [
        ({"x": np.ones(3), "y": np.ones(4)}, 1, "3 rows in leaf x, but 4 in leaf y"),
        ([1, 2, 3], 1, "np.array"),
        ((), 1, "no arrays"),
        (np.ones(3), 0, "batch_size=0"),
    ],
)
def test_bad_data(data, batch_size, words):
    with pytest.raises(ValueError, match=words):
        nn.DataLoader(data, batch_size)


def idx(array, shape=None):
    shape = shape or array.shape
    return (
        struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + array.astype("u1").tobytes()
    )


IMAGES = np.random.default_rng(0).integers(0, 256, (3, 28, 28), np.uint8)
LABELS = np.array([7, 0, 9])
FILES = {"train-images-idx3-ubyte": idx(IMAGES), "train-labels-idx1-ubyte": idx(LABELS)}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("separator", ["-idx", ".idx"])
@pytest.mark.parametrize("place", ["{0}", "{0}.gz", "{0}/{0}", "MNIST/raw/{0}"])
def test_spellings(tmp_path, pack, separator, place):
    for name, contents in FILES.items():
        path = tmp_path / place.format(name.replace("-idx", separator).replace("train", "t10k"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack(contents))
    images, labels = nn.load_mnist(str(tmp_path), train=False)
    assert_close((images, labels), (IMAGES, LABELS), 0)
    assert images.flags.writeable
    with pytest.raises(FileNotFoundError, match="(?s)train-images-idx3-ubyte.*download=True"):
        nn.load_mnist(tmp_path)


PACKED, HUGE = gzip.compress(idx(IMAGES)), idx(IMAGES, (2**32 - 1,) * 3)
DAMAGED = [
    (b"", "empty"),
    (idx(IMAGES)[:10], "inside its header"),
    (idx(IMAGES)[:-1], "truncated"),
    (idx(IMAGES) + b"\n", "too long"),
    (HUGE, "more than the file holds"),
    (gzip.compress(HUGE), "more than the file holds"),
    (gzip.compress(idx(IMAGES, (4, 28, 28))), "claims.*but it holds 2,352"),
    (PACKED[:-20], "ends early"),
    (PACKED[:-8] + bytes(8), "corrupt gzip"),
    (gzip.compress(PACKED), "twice"),
    (b"<html>Not found</html>", "not an IDX file but a web page"),
    (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    (gzip.compress(pickle.dumps(IMAGES)), "a pickle"),
    (b"\xef\xbb\xbf" + idx(IMAGES), "text editor"),
    (b"label,pixel0,pixel1\n", "not an IDX file of bytes.*label"),
    (idx(LABELS), "swapped"),
    (idx(IMAGES[:2]), "2 images.*3 labels"),
]


@pytest.mark.parametrize("contents, words", DAMAGED, ids=[words for _, words in DAMAGED])
def test_damaged_files(tmp_path, contents, words):
    for name, good in FILES.items():
        (tmp_path / name).write_bytes(contents if "images" in name else good)
    with pytest.raises(ValueError) as caught:
        nn.load_mnist(tmp_path)
    assert "train-images-idx3-ubyte" in str(caught.value)
    assert caught.match(words)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The folder that a server on loopback serves, and its address."""
    served = tmp_path / "served"
    served.mkdir()
    for name, contents in FILES.items():
        (served / f"{name}.gz").write_bytes(packed := gzip.compress(contents))
        monkeypatch.setitem(mnist._SHA256, name, hashlib.sha256(packed).hexdigest())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield served, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()
        thread.join()


def test_download_fetches_only_what_is_missing(tmp_path, mirror):
    served, url = mirror
    for _ in range(2):
        found = nn.load_mnist(tmp_path / "new" / "folder", download=True, mirror=url)
        assert_close(found, (IMAGES, LABELS), 0)
        for file in served.iterdir():
            file.unlink()


def test_a_bad_download_leaves_nothing(tmp_path, mirror):
    served, url = mirror
    images = served / "train-images-idx3-ubyte.gz"
    images.write_bytes(gzip.compress(idx(IMAGES[::-1])))
    with pytest.raises(ValueError, match="checksum"):
        nn.load_mnist(tmp_path, download=True, mirror=url)
    images.unlink()
    with pytest.raises(OSError, match="cannot download.*404"):
        nn.load_mnist(tmp_path, download=True, mirror=url)
    assert list(tmp_path.iterdir()) == [served]
