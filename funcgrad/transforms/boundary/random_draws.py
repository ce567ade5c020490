"""Warns of random numbers drawn while a function is traced, since every run would repeat them."""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any

from funcgrad.core.errors import FrozenRandomWarning, explain
from funcgrad.core.trace import about_to_call
from funcgrad.transforms.boundary.free_variables import FreeVariables, parts


def _within_reach(function: Any, arguments: Sequence[Any]) -> list[tuple[str, Any]]:
    """What the function reads by name or is given."""
    named = [*FreeVariables(function).values(), ("self", getattr(function, "__self__", function))]
    if type(function) is functools.partial:
        arguments = [*arguments, *function.args, *function.keywords.values()]
    return [*named, *(("an argument", x) for x in arguments)]


def _part_name(name: str, whole: Any, key: Any) -> str:
    if type(whole) is FunctionType:
        return f"a default of {whole.__name__}"
    return f"{name}[{key!r}]" if type(whole) in (dict, list, tuple) else f"{name}.{key}"


def _generators(function: Any, arguments: Sequence[Any]) -> list[tuple[str, Any]]:
    found = [("random", sys.modules["random"])] if "random" in sys.modules else []
    if (random := sys.modules.get("numpy.random")) is None:
        return found
    kinds = (random.Generator, random.RandomState)
    found.append(("np.random", random))
    for name, value in _within_reach(function, arguments):
        if issubclass(type(value), kinds):
            found.append((name, value))
        held = [(key, x) for key, x in parts(value) if issubclass(type(x), kinds)]
        found += [(_part_name(name, value, key), x) for key, x in held]
    return found


def _state(generator: Any) -> Any:
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(generator.bit_generator.state)


def _has_drawn_since_import() -> bool:
    """NumPy imports `random` on first use, which may be the very draw that is watched for."""
    if (random := sys.modules.get("numpy.random")) is None:
        return False
    return bool(random.get_state()[2] != random.RandomState().get_state()[2])


@contextlib.contextmanager
def watching_random_draws(
    function: Any, transform: str, arguments: Sequence[Any] = ()
) -> Iterator[None]:
    """`arguments` are the leaves that `function` is about to be given."""
    about_to_call(function, arguments)
    generators = _generators(function, arguments)
    before = [(name, generator, _state(generator)) for name, generator in generators]
    yield
    drawn = [name for name, generator, state in before if _state(generator) != state]
    if "np.random" not in dict(generators) and _has_drawn_since_import():
        drawn.append("np.random")
    if drawn:
        problem = (
            f"traces a function that draws from `{drawn[0]}`. Under {transform} Python runs once, "
            "so the draw is frozen: every call, example or step gets the same numbers"
        )
        fix = "Draw outside and pass the numbers in, or use funcgrad.random with a key."
        warnings.warn(explain(problem, fix), FrozenRandomWarning, stacklevel=4)
