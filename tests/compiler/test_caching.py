"""`jit(f, cache=True)`: what is reused, what is not, and what trouble costs."""

import os
import pickle
import sys

import numpy as np
import pytest
import scipy.sparse

import funcgrad as fg
from funcgrad.compiler import caching, executable
from funcgrad.scipy import special
from tests.compiler.stages import draws
from tests.harness import assert_same
from tests.robustness.children import output_of

X, TABLE = draws((40, 40), (40, 40))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FUNCGRAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """Grows by one for each program that goes through the compiler."""
    seen, build = [], executable._built
    monkeypatch.setattr(executable, "_built", lambda *given: seen.append(1) or build(*given))
    return seen


def cached(f):
    return fg.jit(f, cache=True)


def linked_to_everything(x, i):
    """Constants, both libraries of functions, LAPACK, our kernels, threads and a check."""
    square = x @ x.T + TABLE.T @ TABLE
    spread = np.tan(np.linalg.cholesky(square)[..., None] * np.arange(99) / 999).sum()
    return special.gamma(x)[i].sum(), np.linalg.eigvalsh(square), np.fft.fft2(x[:37]), spread


def run_without_compiling():
    executable._built = lambda program: sys.exit("compiled again")
    assert_same(cached(linked_to_everything)(X, 3), linked_to_everything(X, 3))
    with pytest.raises(IndexError, match=r"test_caching.py:\d+ fails because index 40"):
        cached(linked_to_everything)(X, 40)


def test_another_process_compiles_nothing():
    cached(linked_to_everything)(X, 3)
    assert output_of(run_without_compiling) == []


def test_nothing_is_kept_unless_asked(folder):
    fg.jit(np.sin)(X)
    assert not folder.exists()


def test_any_change_of_meaning_compiles_again(compiles):
    changed = TABLE.copy()
    changed[17, 23] += 1
    functions = [
        lambda x: x + TABLE,
        lambda x: x + changed,
        lambda x: x + TABLE.T,
        lambda x: x + np.asfortranarray(TABLE),
        lambda x: x - TABLE,
        lambda x: np.copysign(x, 0.0),
        lambda x: np.copysign(x, -0.0),
        lambda x: x[1:5],
        lambda x: x[2:6],
        lambda x: x.sum(0),
        lambda x: x.sum(1),
        lambda x: fg.scan(lambda c, row: (c + row, c), x[0], x)[1],
        lambda x: fg.scan(lambda c, row: (c * row, c), x[0], x)[1],
    ]
    for f in functions * 2:
        assert_same(cached(f)(X), fg.jit(f)(X))
    assert len(compiles) == 3 * len(functions)


def test_a_sparse_pattern_is_part_of_the_key(compiles):
    for shift in (1, 2, 1, 2):
        matrix = scipy.sparse.csr_array(np.roll(np.eye(40), shift, 0))
        assert_same(cached(fg.traceable(lambda x, a=matrix: a @ x))(X), np.roll(X, shift, 0))
    assert len(compiles) == 2


@pytest.mark.parametrize(
    "change", [("THREADS", 99), ("processor", lambda: "other"), ("_installation", lambda: b"next")]
)
def test_so_does_another_machine_or_version(change, compiles, monkeypatch):
    cached(np.sin)(X)
    monkeypatch.setattr(caching, *change)
    cached(np.sin)(X)
    assert len(compiles) == 2


def test_callbacks_and_lines_are_those_of_this_run(compiles):
    for factor in (2.0, 3.0):
        f = cached(lambda x, k=factor: fg.callback(lambda y: k * y, x, x))
        assert_same(f(X), factor * X)
    for f in (
        lambda x, i: x[i],
        lambda y, j: y[j],
    ):
        with pytest.raises(IndexError, match=f":{f.__code__.co_firstlineno} "):
            cached(f)(X, 99)
    assert len(compiles) == 2


def test_derivatives_and_copies_are_kept_too(compiles):
    for _ in range(2):
        count, f = len(compiles), pickle.loads(pickle.dumps(cached(np.sin)))
        assert_same(fg.grad(lambda x, f=f: f(x).sum())(X), np.cos(X))
        assert_same(fg.vmap(f)(X), np.sin(X))
    assert len(compiles) == count > 0


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda b: b[: len(b) // 2], lambda b: b[:500] + bytes([b[500] ^ 1]) + b[501:]],
)
def test_a_damaged_entry_costs_one_compile(damage, folder, compiles):
    cached(np.sin)(X)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        assert_same(cached(np.sin)(X), np.sin(X))
    assert len(compiles) == 2


def test_an_entry_under_the_wrong_name_is_not_run(folder):
    cached(np.sin)(X), cached(np.cos)(X)
    first, second = folder.iterdir()
    first.write_bytes(second.read_bytes())
    assert_same([cached(np.sin)(X), cached(np.cos)(X)], [np.sin(X), np.cos(X)])


def test_a_folder_that_cannot_be_made_costs_a_compile(folder):
    folder.touch()
    assert_same(cached(np.sin)(X), np.sin(X))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_entries_are_the_users_own(folder, compiles):
    cached(np.sin)(X)
    (entry,) = folder.iterdir()
    assert not (folder.stat().st_mode | entry.stat().st_mode) & 0o077
    entry.chmod(0o666)
    cached(np.sin)(X)
    assert len(compiles) == 2


def test_the_least_recently_used_entries_go(folder, compiles, monkeypatch):
    first, second, third = (lambda x, k=k: x + k for k in (1.0, 2.0, 3.0))
    cached(first)(X), cached(second)(X)
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    monkeypatch.setattr(caching, "MOST_BYTES", int(2.5 * entry.stat().st_size))
    (other := folder / "notes.txt").write_text("not ours")
    for f in (first, third, first, third):
        cached(f)(X)
    assert len(compiles) == 3
    assert len(list(folder.iterdir())) == 3 and other.exists()
