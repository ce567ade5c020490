"""A random draw made while tracing is repeated by every run, and warns where that can be seen."""

import functools
import random
import re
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
OURS = fg.numpy.random.default_rng(0)
SETTINGS, STREAMS = {"noise": GENERATOR}, [np.random.default_rng(1), GENERATOR]


@pytest.mark.parametrize("transform", [fg.make_ir, fg.vmap])
@pytest.mark.parametrize(
    "f, name",
    [
        (lambda x: x + np.random.rand(), "np.random"),
        (lambda x: x + random.random(), "random"),
        (lambda x: x + GENERATOR.normal(), "GENERATOR"),
        (lambda x: x + OURS.normal(), "OURS"),
        (lambda x: NOISY.run(x), "NOISY.generator"),
        (lambda x: x + SETTINGS["noise"].normal(), "SETTINGS['noise']"),
        (lambda x: x + STREAMS[1].normal(), "STREAMS[1]"),
        (lambda x, source=GENERATOR: x + source.normal(), "a default of <lambda>"),
        (Noisy().run, "self.generator"),
        (functools.partial(lambda source, x: x + source.normal(), GENERATOR), "an argument"),
    ],
)
def test_draw_warns_and_names_its_generator(transform, f, name):
    with pytest.warns(FrozenRandomWarning, match=re.escape(f"`{name}`")):
        transform(f)(np.ones(2))


def test_the_first_of_two_generators_passed_as_arguments():
    with pytest.warns(FrozenRandomWarning):
        fg.vmap(lambda x, sources: x + sources[0].normal(), (0, None))(np.ones(2), STREAMS)


@pytest.mark.parametrize(
    "run",
    [
        lambda: fg.scan(lambda y, _: (y + GENERATOR.normal(), None), 0.0, length=2),
        lambda: fg.fori_loop(0, 2, lambda _, y: y + GENERATOR.normal(), 0.0),
        lambda: fg.while_loop(lambda y: y < 2, lambda y: y + 1 + GENERATOR.random(), 0.0),
        lambda: fg.while_loop(lambda y: y < GENERATOR.random(), lambda y: y + 1, 0.0),
    ],
)
def test_draw_in_a_loop(run):
    with pytest.warns(FrozenRandomWarning):
        run()


def test_draw_that_imports_numpy_random():
    code = "import numpy as np, funcgrad as fg\nfg.vmap(lambda x: x + np.random.rand())(np.ones(2))"
    assert b"FrozenRandomWarning" in subprocess.run([sys.executable, "-c", code], stderr=-1).stderr


def test_no_warning_where_python_runs_every_time_or_the_seed_is_fixed():
    fg.grad(lambda x: x * GENERATOR.normal())(1.0)
    fg.vmap(lambda x: x + np.random.default_rng(0).normal())(np.ones(2))
