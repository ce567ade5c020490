import gc

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import funcgrad as fg
from tests.harness import assert_same, check_derivatives
from tests.validation import validate_every_pass

validate_every_pass()
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
gc.set_threshold(20_000)


def pytest_collection_finish():
    """The collector need not search all the libraries and tests again and again."""
    gc.freeze()


@pytest.fixture
def like_numpy():
    """Checks `program(np, x)` with our module, under the transforms, against it with NumPy's."""

    def check(program, static=True):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(3, 4))
        expected = program(np, x.copy())

        def f(x):
            return fg.tree.leaves(program(fg.numpy, x.copy()))

        assert_same(fg.vjp(f, x)[0], expected)
        check_derivatives(f, [x], rng, orders=1)
        if static:
            assert_same(fg.jit(f)(x), expected)
            assert_same([ys[1] for ys in fg.vmap(f)(np.stack([-x, x]))], expected)

    return check
