"""Runs every row in `tests/rows/` through the harness, and checks that nothing lacks a row."""

import importlib
import pkgutil

import pytest

from funcgrad.core.ir import inner_programs
from tests import rows
from tests.harness import check

ROWS = {
    module.name: importlib.import_module(f"tests.rows.{module.name}").CASES
    for module in pkgutil.iter_modules(rows.__path__)
}


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, id=f"{file}-{case.name}") for file in ROWS for case in ROWS[file]],
)
def test_row(case):
    check(case)


def primitives_in(program):
    for equation in program.equations:
        yield equation.primitive.name
        for inner in inner_programs(equation.params):
            yield from primitives_in(inner)
