"""A public name is kept for good. After adding or widening one, run `python -m tests.interface`."""

import subprocess
import sys

import pytest

from tests.interface import names, snapshot

ADVICE = "run `python -m tests.interface`"


def test_nothing_is_removed_or_narrowed():
    assert snapshot.losses(snapshot.stored(), snapshot.current()) == []


def test_every_name_of_ours_is_in_the_snapshot():
    assert not names.public_signatures().keys() - snapshot.stored().keys(), ADVICE


def test_import_loads_neither_numba_nor_scipy():
    code = (
        "import sys, numpy, funcgrad\n"
        "funcgrad.vmap(funcgrad.grad(funcgrad.numpy.sin))(numpy.ones(2)), funcgrad.jit(abs)\n"
        "print(*{'numba', 'llvmlite', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


@pytest.mark.parametrize(
    "wider",
    [
        "(a, /, b, c=1, *, d=2)",
        "(renamed, b, c=1, *, d=2)",
        "(a, /, b=0, c=1, d=2)",
        "(a, /, b, c=1, e=None, *rest, d=2, f=3, **options)",
    ],
)
def test_widening_is_allowed(wider):
    assert snapshot.narrowings("(a, /, b, c=1, *, d=2)", wider) == []


@pytest.mark.parametrize(
    "before, after",
    [
        ("(a, b)", "(a)"),
        ("(a, b, /)", "(a, /)"),
        ("(a, b)", "(b, a)"),
        ("(a, b)", "(a, c)"),
        ("(a, b)", "(a, *, b)"),
        ("(a, b)", "(a, b, /)"),
        ("(a=1)", "(a)"),
        ("(a=1)", "(a=2)"),
        ("(a)", "(a, *, b)"),
        ("(a, *rest)", "(a)"),
        ("(a, *rest)", "(a, b=1, *rest)"),
        ("(a, **options)", "(a)"),
        ("()", ""),
    ],
)
def test_narrowing_is_caught(before, after):
    assert snapshot.narrowings(before, after)


def test_a_name_may_go_only_if_numpy_or_scipy_lacks_it():
    old = dict.fromkeys(["funcgrad.grad", "numpy.sin", "numpy.not_in_this_version"], "")
    assert snapshot.losses(old, {}) == ["funcgrad.grad is gone", "numpy.sin is gone"]
