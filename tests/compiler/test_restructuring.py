"""The passes that unroll scans and sum before products, against the programs as written."""

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.compiler.executable import simplified
from tests.harness import assert_same


def drawn(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape)


def steps_of(function, *args):
    return simplified(fg.make_ir(function)(*args)).equations


@pytest.mark.parametrize(("length", "reverse"), [(16, False), (19, False), (21, True)])
def test_a_wide_scan_takes_several_steps_at_once(length, reverse):
    def horner(coefficients, t):
        def step(total, c):
            return total * t + c, np.sum(total)

        return fg.scan(step, np.zeros_like(t), coefficients, reverse=reverse)

    args = drawn(length), drawn(3000)
    assert_same(fg.jit(horner)(*args), horner(*args))
    lengths = [each.params["length"] for each in steps_of(horner, *args) if "body" in each.params]
    assert lengths == [2, length - 16][: 1 + (length > 16)]


@pytest.mark.parametrize("axes", [1, 2, (0, 1), (1, 2)])
def test_a_product_that_is_only_summed_is_never_formed(axes):
    def total(a, b):
        return np.sum(-(a.mT @ b).mT, axes)

    a, b = drawn(3, 40, 300), drawn(3, 40, 50)
    assert "gemm" not in [each.primitive.name for each in steps_of(total, a, b)]
    compiled = fg.jit(total)
    assert_same(compiled(a, b), total(a, b))
    a[0, 0, 0] = b[1, 0, 0] = np.inf
    with np.errstate(invalid="ignore"):
        assert_same(compiled(a, b), total(a, b))


def test_a_product_that_is_needed_anyway_is_summed_as_it_is():
    steps = steps_of(lambda a, b: ((c := a @ b), c.sum(0)), drawn(600, 40), drawn(40, 50))
    assert [each.primitive.name for each in steps] == ["gemm", "sum"]
