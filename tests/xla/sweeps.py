"""The rows and the generated programs, through XLA on JAX's default device."""

import warnings
from random import Random
from unittest import mock

import jax
import numpy as np

import funcgrad as fg
from funcgrad.errors import MutationError
from tests.fuzz import checks, stacks
from tests.fuzz.programs import generate
from tests.harness import assert_same, is_inexact


def on_device(f, **options):
    return fg.jit(f, device=jax.devices()[0], **options)


def check_row(case):
    """Values against NumPy, and gradients against the uncompiled ones that the harness checks."""
    f, args = case.together(), case.draw(np.random.default_rng(0))
    free = {n: x for n, x in enumerate(args) if is_inexact(x) and case.orders}

    def pulled(*xs):
        def smooth_part(point):
            return [y for y in f(*[point.get(n, x) for n, x in enumerate(xs)]) if is_inexact(y)]

        outs, pullback = fg.vjp(smooth_part, {n: xs[n] for n in free})
        return pullback(outs)

    values, gradients = on_device(lambda *xs: (f(*xs), pulled(*xs) if free else ()))(*args)
    assert_same(values, f(*args), case.slack)
    if free:
        assert_same(gradients, pulled(*args), 100 * case.slack)


def check_program(seed):
    """Says whether the program could be checked; see `tests.fuzz.checks`."""
    program = generate(Random(seed))
    program = program._replace(layers=[*program.layers, ("xla", 0)], thresholds=None)
    with (
        mock.patch.dict(stacks.LAYERS, xla=stacks._unchanged_by(on_device)),
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
    ):
        try:
            checks.check_stack(program)
        except checks.Inconclusive:
            return False
        except MutationError as error:
            if "hangs on layout" not in str(error):
                raise
            return False
    return True
