"""Runs every row in `tests/rows/` through the harness, and checks that nothing lacks a row."""

import importlib
import operator
import pkgutil
import re
import sys

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.dispatch import IMPLEMENTATIONS, REFUSALS, qualified_name
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.families import Elementwise
from tests import catalogue, rows
from tests.harness import check, is_inexact

ROWS = {
    module.name: importlib.import_module(f"tests.rows.{module.name}").CASES
    for module in pkgutil.iter_modules(rows.__path__)
}
CASES = [case for cases in ROWS.values() for case in cases]
PLAIN_ONLY = re.compile(
    r"[gs]et(_.*|err.*|bufsize)|show_.*|info|test|printoptions|default_rng|format_float"
)
DEFINES_OPERATIONS = re.compile(r"funcgrad\.(primitives\.(?!control)|numpy|scipy\.special)")


# What is deprecated still has a row, for as long as users can call it.
pytestmark = pytest.mark.filterwarnings(
    "ignore:numpy.fix is deprecated",
    "ignore:`distance_matrix` is deprecated",
    "ignore:`minkowski_distance",
)


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, id=f"{file}-{case.name}") for file in ROWS for case in ROWS[file]],
)
def test_row(case):
    check(case)


def test_every_registered_function_has_a_row():
    catalogue.load_everything()
    covered = {operator.getitem, *[function for case in CASES for function in case.covers]}
    assert not " ".join(qualified_name(f) for f in IMPLEMENTATIONS if f not in covered)


def primitives_of(case):
    """Those of the row's function and of its forward derivative."""
    f, args = case.together(), case.draw(np.random.default_rng(0))
    free = {n: x for n, x in enumerate(args) if is_inexact(x) and case.orders}

    def with_slopes(*xs):
        def smooth_part(point):
            return [y for y in f(*[point.get(n, x) for n, x in enumerate(xs)]) if is_inexact(y)]

        point = {n: xs[n] for n in free}
        return f(*xs), fg.jvp(smooth_part, (point,), (point,)) if free else ()

    return {equation.primitive for equation in fg.make_ir(with_slopes)(*args).equations}


def test_every_primitive_is_reached_by_a_row():
    """Control flow, and what the compiler and the transforms make, are tested with those."""
    left = {
        value
        for name, module in list(sys.modules.items())
        if DEFINES_OPERATIONS.match(name)
        for value in vars(module).values()
        if type(value) in (Primitive, Elementwise) and not value.holds_programs
    }
    for case in CASES:
        if left and case.static:
            left -= primitives_of(case)
    assert not " ".join(map(str, left))


@pytest.mark.parametrize("module", [name for name in catalogue.NUMPY if name != "numpy.testing"])
def test_every_function_of_numpy_is_supported_or_refused(module):
    catalogue.load_everything()
    left = [
        name
        for name, function in catalogue.functions(module).items()
        if (function in IMPLEMENTATIONS) == (function in REFUSALS)
        and not PLAIN_ONLY.fullmatch(name)
    ]
    assert left == []


def test_every_attribute_of_ndarray_is_supported_or_refused():
    # The class also lists some that NumPy has removed, and that raise AttributeError.
    names = [name for name in dir(np.ndarray) if name[0] != "_" and hasattr(np.eye(2), name)]
    assert [name for name in names if name not in dir(TracedArray)] == []


def test_the_manual_lists_the_registry():
    assert catalogue.PAGE.read_text(encoding="utf-8") == catalogue.page(), (
        "python -m tests.catalogue"
    )
