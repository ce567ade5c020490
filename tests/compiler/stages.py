"""Runs the compiler up to a stage, for tests of what each one does."""

import numpy as np

import funcgrad as fg
from funcgrad.compiler.executable import Executable, planned
from funcgrad.compiler.loops.indices import size_of
from funcgrad.compiler.loops.literals import Literals
from funcgrad.compiler.loops.steps import Nest, Unfused
from funcgrad.compiler.passes.pipeline import simplified
from tests.harness import assert_same


def draws(*shapes, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 2, shape).astype(dtype) for shape in shapes]


def program_of(f, *args):
    """Also checks the compiled function against NumPy, so that no test looks at form alone."""
    compiled = fg.jit(f)
    assert_same(compiled(*args), f(*args))
    assert compiled.lower(*args).callbacks == []
    return compiled.lower(*args).program


def names(program):
    return [equation.primitive.name for equation in program.equations]


def rewritten(f, *args):
    return simplified(program_of(f, *args))


def steps(f, *args):
    return planned(rewritten(f, *args), Literals()).steps


def nests(f, *args):
    def inside(steps):
        for step in steps:
            if type(step) is Nest:
                yield step
            for block in step.blocks if type(step) is Unfused else ():
                yield from inside(block.steps)

    return list(inside(steps(f, *args)))


def lengths(nest):
    return [size_of(each) for each in nest.loops]


def scratch(f, *args):
    return Executable(program_of(f, *args)).scratch_bytes
