"""Converts and validates what users pass to layers, losses and optimisers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from funcgrad import numpy as fnp
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError

Array: TypeAlias = Any
Tree: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]
Sizes: TypeAlias = int | Sequence[int]


def floating(x: Array) -> Array:
    """`x` as an array of real floats. Integers and booleans become float64."""
    x = fnp.asarray(x)
    if x.dtype.kind not in "biuf":
        raise TypeError(explain(f"gives an array of {x.dtype}", "Give real numbers."))
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def layer_input(x: Array, dtype: np.dtype[Any]) -> Array:
    """`x` as an array. Integers and booleans take the dtype of the layer, so as not to widen it."""
    if type(x) is tuple and len(set(map(np.shape, x))) > 1:
        problem = "gives a layer a tuple, such as the (outputs, state) of a recurrent layer"
        raise TypeError(explain(problem, "Pass one array. In a Sequential, add `lambda y: y[0]`."))
    x = fnp.asarray(x)
    return x.astype(dtype) if x.dtype.kind in "biu" else x


def count(value: Any, name: str, least: int = 1) -> int:
    """`value`, which must be a whole number of at least `least`."""
    fix = f"Give a whole number of at least {least}."
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(explain(f"gives {name}={value!r}", fix))
    if value < least:
        raise ValueError(explain(f"gives {name}={value}", fix))
    return int(value)


def counts(value: Sizes, rank: int, name: str, least: int = 1) -> Shape:
    """One whole number for each of `rank` axes, from as many or from a single one."""
    values: Any = value if isinstance(value, tuple | list) else [value] * rank
    if len(values) != rank:
        problem = f"gives {name}={value!r} for {rank} spatial axes"
        raise StructureError(explain(problem, f"Give one number, or a tuple of {rank}."))
    return tuple(count(entry, name, least) for entry in values)


def number(value: Any, name: str, most: float = math.inf, *, exclusive: bool = False) -> float:
    """`value`, which must lie between 0 and `most`. `exclusive` rules out `most` itself."""
    fix = f"Give a number in [0, {most}{')' if exclusive else ']'}."
    if not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(explain(f"gives {name}={value!r}", fix))
    if not 0 <= value <= most or (exclusive and value == most):
        raise ValueError(explain(f"gives {name}={value}", fix))
    return float(value)


def require_trailing(x: Array, shape: Shape, what: str) -> None:
    if x.shape[max(x.ndim - len(shape), 0) :] != shape:
        wanted = ", ".join(["...", *map(str, shape)])
        problem = f"gives {what} an array of shape {x.shape}, where it needs ({wanted})"
        raise StructureError(explain(problem, "Reshape the array, or change the layer's size."))


def require_broadcasts(x: Array, shape: Shape, name: str) -> None:
    """`x` must broadcast to `shape` without enlarging it."""
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    if x.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        problem = f"gives {name} the shape {x.shape}, which does not broadcast to {shape}"
        raise StructureError(explain(problem, "Axes are matched from the right; add any missing."))
