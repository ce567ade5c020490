"""numpy.random with traced locations, scales and arrays to shuffle. Imported once it has been.

Each method makes NumPy's standard draw and computes with it, so it takes the same random numbers.
"""

from __future__ import annotations

import abc
import functools
from typing import Any

import numpy as np
from numpy import random

from funcgrad.arrays.dispatch import check
from funcgrad.arrays.registry import TRAITS, implements, refuses
from funcgrad.arrays.traced_array import holds_traced_array, is_traced, wrap
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.trace import current_trace
from funcgrad.numpy.forwarding import StandIn, replace, writable_if_new
from funcgrad.numpy.functions.applying import as_array


def _negative_scale() -> Exception:
    return ValueError(explain("draws with scale < 0", "Keep the scale non-negative."))


def _affine(draw: Any, loc: Any, scale: Any, size: Any) -> Any:
    shape = np.broadcast_shapes(loc.shape, scale.shape) if size is None else size
    return np.broadcast_to(loc, shape) + np.broadcast_to(scale, shape) * draw(size=shape)


def _shifted(draw: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    check((scale := as_array(scale)) < 0, error=_negative_scale)
    return _affine(draw, as_array(loc), scale, size)


def _lognormal(draw: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(_shifted(lambda size: np.log(draw(size=size)), mean, sigma, size))


def _exponential(draw: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _shifted(draw, 0.0, scale, size)


def _uniform(draw: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return _affine(draw, as_array(low), as_array(high) - as_array(low), size)


def _permutation(draw: Any, x: Any, axis: int = 0) -> Any:
    x = as_array(x)
    return np.take(x, draw(x.shape[axis]), axis) if x.shape else draw(int(x))


def _shuffle(draw: Any, x: Any, axis: int = 0) -> None:
    if isinstance(x, list):
        return draw(x)
    draw(order := np.arange(x.shape[axis]))
    x[...] = np.take(x, order, axis)


ON_TRACED_ARRAYS: dict[str, Any] = {
    **dict.fromkeys(["normal", "laplace", "logistic", "gumbel"], _shifted),
    "lognormal": _lognormal,
    "exponential": _exponential,
    "uniform": _uniform,
    "permutation": _permutation,
    "shuffle": _shuffle,
}
"""For each method, its form for the user's arrays, which is first given NumPy's own."""

_DRAWS = {*random.mtrand.__all__, "permuted"} - {"RandomState", "seed", "get_state", "set_state"}  # type: ignore[attr-defined]
_ADVICE = (
    "Draw plain numbers and compute with them, as in x[np.random.choice(len(x))] or "
    "mean + cholesky @ np.random.randn(n), or use funcgrad.random."
)


def _draw(name: str, plain: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if holds_traced_array([args, *kwargs.values()]):
        return ON_TRACED_ARRAYS[name](plain, *args, **kwargs)
    return plain(*args, **kwargs)


def _function(name: str) -> None:
    @implements(plain := getattr(random, name), raw=True)
    def draw(*args: Any, **kwargs: Any) -> Any:
        found = _draw(name, plain, args, kwargs)
        return wrap(found, ordered=True) if type(found) is np.ndarray else found


def _method(original: type, name: str) -> Any:
    @functools.wraps(plain := getattr(original, name))
    def draw(self: Any, *args: Any, **kwargs: Any) -> Any:
        if current_trace.get() is None:
            return plain(self, *args, **kwargs)
        given = [*args, *kwargs.values()]
        if name in ON_TRACED_ARRAYS:
            found = _draw(name, functools.partial(plain, self), args, kwargs)
        elif is_traced(*given):
            raise UnsupportedError(explain(f"gives a traced value to {name}", _ADVICE))
        else:
            found = plain(self, *args, **kwargs)
        return writable_if_new(found, given)

    return draw


def _stand_in_for(original: type) -> Any:
    members = {name: _method(original, name) for name in _DRAWS & set(dir(original))}
    members |= {"__doc__": original.__doc__, "__module__": "funcgrad.numpy.random"}
    replace(original, ours := abc.ABCMeta(original.__name__, (original, StandIn), members))
    return ours


_Generator = _stand_in_for(random.Generator)
_stand_in_for(random.RandomState)


@functools.wraps(random.default_rng, assigned=["__doc__"])
def default_rng(seed: Any = None) -> Any:
    generator = random.default_rng(seed)
    return generator if generator is seed else _Generator(generator.bit_generator)


replace(random.default_rng, default_rng)
for _name in ON_TRACED_ARRAYS:
    _function(_name)
refuses(
    *[f for name in random.mtrand.__all__ if (f := getattr(random, name)) not in TRAITS],  # type: ignore[attr-defined]
    advice=_ADVICE,
)
