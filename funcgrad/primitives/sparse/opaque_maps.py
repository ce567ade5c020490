"""A constant, square linear map that only plain Python can apply, such as SciPy's own factors."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.trace import untraced
from funcgrad.primitives.families import linear
from funcgrad.primitives.sparse.products import over_columns


@dataclasses.dataclass(frozen=True)
class OpaqueMap:
    """Both functions take and return plain columns. Maps with equal keys are the same map."""

    apply: Callable[[np.ndarray], np.ndarray] = dataclasses.field(compare=False, repr=False)
    transpose: Callable[[np.ndarray], np.ndarray] = dataclasses.field(compare=False, repr=False)
    key: Hashable


def _evaluate(x: Array, map: OpaqueMap, transposed: bool) -> Array:
    with untraced():
        return np.asarray((map.transpose if transposed else map.apply)(np.array(x)), x.dtype)


opaque_map: Primitive = linear(
    "opaque_map",
    _evaluate,
    lambda x, **_: Var.like(x),
    transpose=lambda g, x, map, transposed: [opaque_map(g, map=map, transposed=not transposed)],
    batch=lambda *args, **params: over_columns(opaque_map, *args, **params),
    moves=False,
)
