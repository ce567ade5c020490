"""Each construct against its unrolled Python form, under each transform and each pair of them."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
import funcgrad.numpy as fnp
from tests.transforms.control.programs import POINTS, PROGRAMS, PYTHON

WEIGHTS = np.array([0.7, -1.1, 0.4])


def _examples(x):
    return x + (POINTS - POINTS[0])


TRANSFORMS = {
    "jvp": lambda f: lambda x: fg.jvp(f, (x,), (WEIGHTS,))[1],
    "grad": lambda f: fg.grad(lambda x: np.sum(np.sin(f(x)) * WEIGHTS)),
    "vmap": lambda f: lambda x: WEIGHTS @ fg.vmap(f)(_examples(x)),
    "jit": fg.jit,
}
UNROLLED = TRANSFORMS | {
    "vmap": lambda f: lambda x: WEIGHTS @ fnp.stack([f(row) for row in _examples(x)]),
    "jit": lambda f: f,
}
STACKS = [(name,) for name in TRANSFORMS] + list(itertools.product(TRANSFORMS, repeat=2))


def _stacked(table, stack, program, ops):
    f = functools.partial(program, ops)
    for name in reversed(stack):
        f = table[name](f)
    return f


def _assert_agree(f, stack, program, points=POINTS[:1]):
    expected = _stacked(UNROLLED, stack, program, PYTHON)
    for x in points:
        assert_allclose(f(x), expected(x), rtol=1e-9, atol=1e-12, strict=True, err_msg=str(stack))


@pytest.mark.parametrize("program", PROGRAMS)
def test_plain_call(program):
    _assert_agree(functools.partial(program, fg), (), program, POINTS)


@pytest.mark.parametrize("program", PROGRAMS)
def test_eager_transforms(program, interpreted):
    for stack in STACKS:
        if "jit" not in stack:
            _assert_agree(_stacked(TRANSFORMS, stack, program, fg), stack, program)


@pytest.mark.parametrize("program", PROGRAMS)
def test_recorded_transforms(program, interpreted):
    """While a program is recorded no loop is unrolled and no branch is called, so rules run."""
    for stack in [*STACKS, ("vmap", "jvp", "grad"), ("grad", "vmap", "grad")]:
        if "jit" not in stack and (len(stack) < 3 or "inside" not in program.__name__):
            _assert_agree(interpreted(_stacked(TRANSFORMS, stack, program, fg)), stack, program)


@pytest.mark.parametrize("program", PROGRAMS)
def test_compiled_transforms(program):
    compiled = fg.jit(functools.partial(program, fg))
    _assert_agree(compiled, (), program, POINTS)
    for name, transform in TRANSFORMS.items():
        _assert_agree(transform(compiled), (name,), program)
        if name != "jit":
            _assert_agree(_stacked(TRANSFORMS, ("jit", name), program, fg), (name,), program)


@pytest.mark.parametrize("program", PROGRAMS)
def test_reference_derivatives_match_finite_differences(program):
    f, x, step = functools.partial(program, PYTHON), POINTS[0], 1e-6 * WEIGHTS
    assert_allclose(TRANSFORMS["jvp"](f)(x), (f(x + step) - f(x - step)) / 2e-6, atol=1e-7)
