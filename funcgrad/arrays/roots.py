"""Keeps powers of a square root smooth at 0, where the chain rule gives 0 times infinity.

A traced array remembers that it is a root, or a multiple or a power of one. Once two or more roots
have been multiplied, as in `(r / h) ** 2` or `k * r * r`, the result keeps NumPy's value and takes
its derivative from the same expression in the radicand.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, unwrap
from funcgrad.core.ir import Value
from funcgrad.core.trace import grad_enabled
from funcgrad.core.tracer import Tracer, known_contents
from funcgrad.primitives.casts import cast
from funcgrad.primitives.logic import with_derivative
from funcgrad.primitives.shapes import asarray, broadcast_to

_MOST_FACTORS = 8
"""A value that is scaled over and over must not keep every factor alive."""


class Root(NamedTuple):
    """`sqrt(radicand()) ** exponent`, multiplied or divided by each of `factors`."""

    radicand: Callable[[], Value | None]
    exponent: float = 1
    factors: tuple[tuple[np.ufunc, Any], ...] = ()
    value: Any = None
    """The contents that it describes. Once the array holds others, it no longer counts."""


def _root_of(x: Any) -> Root | None:
    root = x._root if type(x) is TracedArray else None
    return root if root and root.value is x._value else None


def pass_root(source: Any, target: TracedArray) -> None:
    """`target` has been given the contents of `source`."""
    if (root := _root_of(source)) and root.value is target._value:
        target._root = root


def rearrange_root(parent: TracedArray, view: TracedArray, look: Callable[..., Any]) -> None:
    """For a view such as `r.T` or `r[..., None]`. For a part, all the radicand would be redone."""
    if (root := _root_of(parent)) is None or view.size != parent.size or not grad_enabled.get():
        return
    shape = parent.shape

    def moved(x: Any) -> Any:
        return look(broadcast_to(asarray(x), shape)) if x is not None and asarray(x).shape else x

    factors = tuple((ufunc, moved(factor)) for ufunc, factor in root.factors)
    if view.dtype == parent.dtype:
        view._root = Root(lambda: moved(root.radicand()), root.exponent, factors, view._value)


def remember_root(result: Any, radicand: Callable[[], Value | None]) -> None:
    """Notes that `result` is the root of `radicand()`, unless it is known not to be 0."""
    if type(result) is not TracedArray or result.dtype.kind != "f" or not grad_enabled.get():
        return
    known = known_contents(value := contents(result))
    if known is not value and (known is None or np.count_nonzero(known) < known.size):
        result._root = Root(radicand, value=value)


def follow_root(ufunc: np.ufunc, inputs: Sequence[Any], result: Any) -> Any:
    """Returns the new array `result` of `ufunc(*inputs)`, with what it inherits from a root."""
    exponent = inputs[1] if ufunc is np.power and _is_number(inputs[1]) else None
    if ufunc is np.sqrt or exponent == 0.5:
        radicand = unwrap(inputs[0])
        remember_root(result, lambda: radicand)
    elif ufunc is np.hypot:
        sides, dtype = list(map(unwrap, inputs)), result.dtype
        remember_root(result, lambda: np.add(*[np.square(cast(x, dtype)) for x in sides]))
    elif type(result) is TracedArray and result.dtype.kind == "f" and grad_enabled.get():
        roots = list(map(_root_of, inputs))
        root = _combined(ufunc, inputs, roots, 2 if ufunc is np.square else exponent)
        if root and len(root.factors) <= _MOST_FACTORS and isinstance(result._value, Tracer):
            is_higher = all(root.exponent > old.exponent for old in roots if old)
            if root.exponent >= 2 and is_higher:
                result._value = _smoothed(result._value, root)
            result._root = root._replace(value=result._value)
    return result


def _is_number(x: Any) -> bool:
    return type(x) in (int, float) or issubclass(type(x), np.integer | np.floating)


def _combined(
    ufunc: np.ufunc, inputs: Sequence[Any], roots: Sequence[Root | None], exponent: Any
) -> Root | None:
    root, other = roots[0], roots[-1]
    if ufunc is np.multiply and root and other and root.radicand is other.radicand:
        return Root(root.radicand, root.exponent + other.exponent, root.factors + other.factors)
    if ufunc is np.multiply and other and not root:
        return _scaled(other, ufunc, inputs[0])
    if root is None:
        return None
    if ufunc is np.multiply or ufunc is np.divide:
        return _scaled(root, ufunc, inputs[1])
    if ufunc is np.negative:
        return _scaled(root, np.multiply, -1)
    if exponent is None or exponent < 1:
        return None
    if not root.factors:
        return Root(root.radicand, root.exponent * float(exponent))
    if exponent not in range(_MOST_FACTORS + 1):
        return None
    return Root(root.radicand, root.exponent * int(exponent), root.factors * int(exponent))


def _scaled(root: Root, ufunc: np.ufunc, factor: Any) -> Root:
    return Root(root.radicand, root.exponent, (*root.factors, (ufunc, unwrap(factor))))


def _smoothed(value: Value, root: Root) -> Value:
    if (radicand := root.radicand()) is None:
        return value
    smooth = np.power(cast(radicand, value.dtype), root.exponent / 2)
    for ufunc, factor in root.factors:
        smooth = ufunc(smooth, factor)
    return with_derivative(value, broadcast_to(cast(smooth, value.dtype), value.shape))
