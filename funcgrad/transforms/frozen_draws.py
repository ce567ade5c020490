"""Warns of random numbers drawn while a function is traced, since every run would repeat them."""

from __future__ import annotations

import contextlib
import pickle
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from funcgrad.core.errors import FrozenRandomWarning, explain
from funcgrad.transforms.free_variables import FreeVariables


def _generators(function: Any) -> dict[str, Any]:
    """NumPy's generators that the function can reach by name, the global one included."""
    if (random := sys.modules.get("numpy.random")) is None:
        return {}
    kinds = (random.Generator, random.RandomState)
    found = {name: x for name, x in FreeVariables(function).values() if type(x) in kinds}
    return {"np.random": random, **found}


def _state(generator: Any) -> bytes:
    if hasattr(generator, "get_state"):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(generator.bit_generator.state)


@contextlib.contextmanager
def watching_random_draws(function: Any, transform: str) -> Iterator[None]:
    generators = _generators(function)
    before = {name: _state(generator) for name, generator in generators.items()}
    yield
    for name, generator in generators.items():
        if _state(generator) != before[name]:
            problem = (
                f"traces a function that draws from `{name}`. Under {transform} Python runs once, "
                "so the draw is frozen: every call, example or step gets the same numbers"
            )
            fix = "Draw outside and pass the numbers in, or use funcgrad.random with a key."
            warnings.warn(explain(problem, fix), FrozenRandomWarning, stacklevel=4)
