"""With no traced value in it, rewritten code behaves exactly as the original does."""

import pytest

import funcgrad as fg
from tests.transforms.traceable.statements import FUNCTIONS


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("transform", [fg.grad, fg.jit], ids=["plain", "outlined"])
@pytest.mark.parametrize("f", FUNCTIONS, ids=lambda f: f.__name__)
def test_same_as_the_original(f, transform):
    runs = []

    def run(x):
        events = []
        runs.append((fg.traceable(f)(events), list(events)))
        return x

    transform(run)(1.0)
    events = []
    assert runs == [(f(events), events)]


def test_outside_a_transform_it_is_the_function_itself():
    def code_that_runs():
        import sys

        return sys._getframe().f_code

    assert fg.traceable(code_that_runs)() is code_that_runs.__code__
