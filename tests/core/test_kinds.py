"""The tables that a new primitive has to join, and the validator."""

import importlib
import pkgutil

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.compiler.loops import elements, formulas
from funcgrad.compiler.passes import complex_functions, complex_numbers, rewriting, small_matrices
from funcgrad.compiler.passes.pipeline import PASSES
from funcgrad.compiler.routines.table import ROUTINES
from funcgrad.core.ir import Program, Var
from funcgrad.core.primitive import PRIMITIVES
from funcgrad.core.programs import validate
from funcgrad.primitives.cotangents import moved_mask
from funcgrad.primitives.kinds import MOVES, REDUCTIONS, RUNNING, named
from funcgrad.transforms.sparse import rules as sparsity

BY_NAME = {
    "elements": elements._RULES,
    "formulas": formulas.FORMULAS,
    "combiners": formulas.COMBINERS,
    "rewrites": rewriting._RULES,
    "complex rules": complex_numbers._RULES,
    "complex to real": complex_functions.REAL_VALUED,
    "complex to complex": complex_functions.COMPLEX_VALUED,
    "small matrices": small_matrices.FACTORISATIONS,
    "routines": ROUTINES,
    "sparsity": sparsity._RULES,
}

MUST_COVER = {
    "elements": MOVES - named("scatter"),  # It writes elements, and has a kernel of its own.
    "combiners": REDUCTIONS | RUNNING,
    "sparsity": MOVES | REDUCTIONS | RUNNING,
}


@pytest.fixture(scope="module", autouse=True)
def _every_primitive():
    importlib.import_module("funcgrad.compiler.executable")
    for module in pkgutil.iter_modules(fg.scipy.__path__):
        importlib.import_module(f"funcgrad.scipy.{module.name}")


@pytest.mark.parametrize("table", BY_NAME)
def test_a_table_names_only_primitives(table):
    assert set(BY_NAME[table]) - set(PRIMITIVES) == set()


@pytest.mark.parametrize("table", MUST_COVER)
def test_a_table_covers_its_kinds(table):
    assert {each.name for each in MUST_COVER[table]} - set(BY_NAME[table]) == set()


def test_every_primitive_that_moves_data_has_a_kind():
    moving = {each for each in PRIMITIVES.values() if each.mask is moved_mask}
    assert moving - (MOVES | REDUCTIONS | RUNNING) == set()


def test_the_validator_follows_every_pass():
    assert PASSES[::2] == [validate] * (len(PASSES) // 2 + 1)


def faulty_programs():
    good = fg.make_ir(lambda x: np.cos(np.sin(x)))(np.ones(3))
    (x,), (first, second) = good.inputs, good.equations
    narrow = Var((3,), np.dtype(np.float32))
    return {
        "reads too early": Program([x], [second, first], good.outputs),
        "again": Program([x], [first, first, second], good.outputs),
        "undefined": Program([x], [first], good.outputs),
        "repeated": Program([x, x], good.equations, good.outputs),
        "sin gives": Program([x], [first._replace(outputs=(narrow,))], [narrow]),
    }


@pytest.mark.parametrize("fault", faulty_programs())
def test_the_validator_finds_a_fault_even_in_a_branch(fault):
    outer = fg.make_ir(lambda x: fg.cond(x[0] > 0, np.sin, np.cos, x))(np.ones(3))
    *before, branching = outer.equations
    good, bad = validate(outer).equations[-1].params["branches"][0], faulty_programs()[fault]
    changed = branching._replace(params={"branches": (good, bad)})
    for program in bad, Program(outer.inputs, [*before, changed], outer.outputs):
        with pytest.raises(AssertionError, match=fault):
            validate(program)
