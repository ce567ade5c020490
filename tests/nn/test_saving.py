"""save and load: round trips, a file kept from version 1, interruptions and exact resumption."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import funcgrad as fg
from funcgrad import nn, random
from tests.nn.references import KEY, assert_close, floats

safetensors = pytest.importorskip("safetensors", exc_type=ImportError)
pytest.importorskip("safetensors.numpy")

VERSION_1 = Path(__file__).with_name("version_1.safetensors")
"""Never write this again: it stands for the files that users already have."""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.safetensors"


def test_round_trip(path):
    saved = {
        "model": nn.Sequential(nn.Linear(2, 3, key=KEY), nn.relu, nn.LSTM(3, 2, key=KEY)),
        "layouts": [floats(3, 4).T, floats(6)[::-2], np.broadcast_to(1.5, (2, 2)), np.ones((0, 2))],
        "scalars": (3, 2.5, True, np.float16(1), np.array(4), None),
    }
    nn.save(path, saved)
    loaded = nn.load(str(path), fg.tree.map(lambda x: x if np.isscalar(x) else x.copy(), saved))
    assert_close(loaded, saved, 0)
    assert fg.tree.leaves(fg.tree.map(type, loaded)) == fg.tree.leaves(fg.tree.map(type, saved))
    assert loaded["layouts"][0].flags.writeable
    nn.save(path, floats(3).astype(">f8"))
    assert_close(nn.load(path, np.zeros(3)), floats(3), 0)


def test_version_1_stays_readable():
    model = nn.Sequential(nn.Linear(2, 3, key=KEY), nn.relu, nn.BatchNorm(3))
    like = {"model": model, "statistics": model.init_state(), "state": nn.Adam().init(model)}
    loaded = nn.load(VERSION_1, like | {"key": KEY, "epoch": 0})
    assert loaded["model"][0].weight.tolist() == [[0, 1], [2, 3], [4, 5]]
    assert loaded["statistics"][2].running_var.tolist() == [1, 1, 1]
    assert loaded["state"].buffers["mean"]["layers.0.bias"].tolist() == [0.5] * 3
    assert (loaded["state"].step, loaded["epoch"], loaded["key"].tolist()) == (12, 3, [0, 42])
    resumed, state = nn.Adam().step(loaded["model"], loaded["model"], loaded["state"])
    assert state.step == 13 and not state.skipped.any() and resumed[0].weight[2, 1] < 5


def test_other_programs_read_and_write_the_files(path):
    model = nn.MLP([2, 3], key=KEY)
    nn.save(path, model)
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"funcgrad_format_version": "1"}
    tensors = safetensors.numpy.load_file(path)
    assert sorted(tensors) == ["layers.0.bias", "layers.0.weight"]
    safetensors.numpy.save_file(tensors, path)
    assert_close(nn.load(path, fg.tree.map(np.zeros_like, model)), model, 0)
    safetensors.numpy.save_file(tensors, path, {"funcgrad_format_version": "2"})
    with pytest.raises(ValueError, match="(?s)version '2'.*Upgrade"):
        nn.load(path, model)


@pytest.mark.parametrize(
    "like, words",
    [
        (nn.MLP([2, 3, 5], key=KEY), r"layers.1.weight.*\(4, 3\).*\(5, 3\)"),
        (nn.MLP([2, 3, 4], key=KEY, dtype=float), "layers.0.weight.*float32.*float64"),
        (nn.MLP([2, 3, 4, 4], key=KEY), "the file lacks layers.2.bias"),
        (nn.MLP([2, 3], key=KEY), "`like` lacks layers.1.bias"),
    ],
    ids=["shape", "dtype", "missing", "extra"],
)
def test_a_mismatch_names_the_leaf(path, like, words):
    nn.save(path, nn.MLP([2, 3, 4], key=KEY))
    with pytest.raises(fg.errors.StructureError, match=words):
        nn.load(path, like)


def test_foreign_and_damaged_files(path):
    for contents, words in [
        (b"", "empty"),
        (VERSION_1.read_bytes()[:-1], "truncated"),
        (b"\xff" * 8 + b"{}", "damaged"),
        (pickle.dumps([1.0, 2.0]), "not a safetensors file but a pickle"),
        (b"1.0,2.0\n", "not a safetensors file"),
        (b"PK\x03\x04" + bytes(30), "zip archive"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=f"saved.safetensors, which is .*{words}"):
            nn.load(path, np.zeros(3))


@pytest.mark.parametrize("stage", ["fsync", "replace"])
def test_an_interrupted_save_leaves_the_earlier_file(path, monkeypatch, stage):
    def interrupt(*_):
        raise KeyboardInterrupt

    nn.save(path, np.ones(3))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, stage, interrupt)
        nn.save(path, np.zeros(3))
    assert nn.load(path, np.zeros(3)).all() and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_again_keeps_links_and_permissions(path):
    nn.save(path, 1)
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    nn.save(link, 2)
    assert link.is_symlink() and nn.load(path, 0) == 2 and path.stat().st_mode & 0o777 == 0o600


def test_what_cannot_be_saved(path):
    with pytest.raises(TypeError, match="str.*as name"):
        nn.save(path, {"name": "text"})
    with pytest.raises(ValueError, match="name 'a.b'"):
        nn.save(path, {"a.b": 1, "a": {"b": 2}})
    with pytest.raises(TypeError, match=r"save\(path, tree\)"):
        nn.save({"a": 1}, path)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        nn.save(path / "inside", 1)
    assert not list(path.parent.iterdir())


def test_resuming_repeats_an_uninterrupted_run_exactly(path):
    optimiser = nn.AdamW(nn.WarmUp(nn.CosineDecay(0.05, 12), 3))
    data = floats(12, 3), np.arange(12) % 2

    def start(seed):
        first, second, key = random.split(random.key(seed), 3)
        layers = nn.Linear(3, 8, key=first), nn.BatchNorm(8), nn.gelu, nn.Dropout(0.3)
        model = nn.Sequential(*layers, nn.Linear(8, 2, key=second))
        return model, model.init_state(), optimiser.init(model), key

    def loss(model, statistics, key, x, labels):
        logits, statistics = model(x, statistics, key=key)
        return nn.cross_entropy_loss(logits, labels), statistics

    def step(model, statistics, state, key, batch):
        key, noise = random.split(key)
        grads, statistics = fg.grad(loss, has_aux=True)(model, statistics, noise, *batch)
        model, state = optimiser.step(model, grads, state)
        return model, statistics, state, key

    def train(compiled, run, first_epoch, last_epoch):
        loader = nn.DataLoader(data, 4, shuffle=True, seed=5)
        loader.epoch = first_epoch
        while loader.epoch < last_epoch:
            for batch in loader:
                run = compiled(*run, batch)
        return run, loader.epoch

    compiled = fg.jit(step)
    nn.save(path, train(compiled, start(0), 0, 2))
    resumed = train(fg.jit(step), *nn.load(path, (start(1), 0)), 5)
    assert_close(resumed, train(compiled, start(0), 0, 5), 0)
    assert not np.allclose(resumed[0][0][0].weight, start(0)[0][0].weight)


def test_a_registered_subclass_of_dict(path):
    class Weights(dict):
        pass

    fg.tree.register_node(
        Weights, lambda w: (w.values(), tuple(w)), lambda k, v: Weights(zip(k, v, strict=True))
    )
    nn.save(path, Weights(a=[1.0]))
    assert nn.load(path, Weights(a=[0.0])) == {"a": [1.0]}
