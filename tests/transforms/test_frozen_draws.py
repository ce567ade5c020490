"""A random draw made while tracing is repeated by every run, and warns where that can be seen."""

import functools
import random
import subprocess
import sys

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.errors import FrozenRandomWarning

GENERATOR = np.random.default_rng(0)


class Noisy:
    def __init__(self):
        self.generator = np.random.RandomState(0)

    def run(self, x):
        return x + self.generator.rand()


NOISY = Noisy()


@pytest.mark.parametrize("transform", [fg.make_ir, fg.vmap])
@pytest.mark.parametrize(
    "f, name",
    [
        (lambda x: x + np.random.rand(), "np.random"),
        (lambda x: x + random.random(), "random"),
        (lambda x: x + GENERATOR.normal(), "GENERATOR"),
        (lambda x: NOISY.run(x), "NOISY.generator"),
        (Noisy().run, "self.generator"),
        (functools.partial(lambda source, x: x + source.normal(), GENERATOR), "an argument"),
    ],
)
def test_draw_warns_and_names_its_generator(transform, f, name):
    with pytest.warns(FrozenRandomWarning, match=f"`{name}`"):
        transform(f)(np.ones(2))


def test_generator_passed_as_an_argument():
    with pytest.warns(FrozenRandomWarning):
        fg.vmap(lambda x, source: x + source.normal(), (0, None))(np.ones(2), GENERATOR)


def test_draw_that_imports_numpy_random():
    code = "import numpy as np, funcgrad as fg\nfg.vmap(lambda x: x + np.random.rand())(np.ones(2))"
    assert b"FrozenRandomWarning" in subprocess.run([sys.executable, "-c", code], stderr=-1).stderr


def test_no_warning_where_python_runs_every_time_or_the_seed_is_fixed():
    fg.grad(lambda x: x * GENERATOR.normal())(1.0)
    fg.vmap(lambda x: x + np.random.default_rng(0).normal())(np.ones(2))
