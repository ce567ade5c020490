"""Cosine and sine transforms. Each is an orthogonal one, with its ends and its whole rescaled."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.fft

from funcgrad.arrays.registry import implements
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.numpy.algebra.fourier import Sizes, checked_norm, listed_sizes, one_size, resized
from funcgrad.primitives.casts import cast, real_dtype, to_inexact
from funcgrad.primitives.fourier import OPPOSITE_NORM, cosine_transform

_ENDS = {(False, 1): [0, -1], (False, 2): [0], (False, 3): [0], (True, 2): [-1], (True, 3): [-1]}
"""For (sine, type), the entries that the orthogonal transform weights differently."""


def _along(x: Array, axis: int, sine: bool, kind: int, norm: str, orthogonalize: bool) -> Array:
    size = x.shape[axis]
    period = 2 * (size + (1 if sine else -1) * (kind == 1))
    if not period:
        raise ValueError(explain("takes a type 1 cosine transform of one point", "Give it two."))
    ends = np.ones((size,) + (1,) * (-1 - axis), real_dtype(x.dtype))
    ends[[] if orthogonalize else _ENDS.get((sine, kind), [])] = math.sqrt(2)
    x = cosine_transform(x / ends if kind in (1, 3) else x, axis=axis, sine=sine, kind=kind)
    scale = period ** {"backward": 0.5, "ortho": 0.0, "forward": -0.5}[norm]
    return x * (ends * scale if kind in (1, 2) else scale)


def _register(name: str, sine: bool, inverse: bool) -> None:
    def transform(x: Array, sizes: Sizes, kind: int, norm: Any, orthogonalize: Any) -> Array:
        if kind not in (1, 2, 3, 4):
            raise ValueError(explain(f"gives the invalid type {kind!r}", "Use 1, 2, 3 or 4."))
        norm = checked_norm(norm)
        if inverse:
            kind, norm = {2: 3, 3: 2}.get(kind, kind), OPPOSITE_NORM[norm]
        is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
        x = cast(x := to_inexact(x), np.result_type(x.dtype, np.float32))
        for axis, size in sizes:
            x = _along(resized(x, axis, size), axis, sine, kind, norm, is_orthogonal)
        return x

    @implements(getattr(scipy.fft, name))
    def along_one(
        x: Array,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        return transform(x, one_size(x, n, axis), type, norm, orthogonalize)

    @implements(getattr(scipy.fft, name + "n"))
    def along_several(
        x: Array,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        return transform(x, listed_sizes(x, s, axes), type, norm, orthogonalize)


for _name in ("dct", "idct", "dst", "idst"):
    _register(_name, sine="s" in _name, inverse=_name.startswith("i"))
