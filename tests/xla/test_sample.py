"""A sample of the rows and of the generated programs. `python -m tests.xla` runs them all."""

import pytest

pytest.importorskip("jax")

from funcgrad.compiler.xla.table import EXPANSIONS, LOWERINGS
from funcgrad.core.primitive import PRIMITIVES
from tests import catalogue
from tests.test_operations import CASES
from tests.xla.sweeps import check_program, check_row

SAMPLE = {"solve", "det", "rfft", "argsort", "take"}


@pytest.mark.parametrize("name", sorted(SAMPLE))
def test_row(name):
    check_row(next(case for case in CASES if case.name == name))


def test_generated_programs():
    assert sum(map(check_program, range(6))) >= 5


def test_the_tables_name_only_primitives():
    catalogue.load_everything()
    import funcgrad.nn  # noqa: F401

    assert {*LOWERINGS, *EXPANSIONS} - set(PRIMITIVES) == set()
