"""The linear recursive filter, as a `scan`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.recording import record
from funcgrad.numpy.registry import implements
from funcgrad.primitives.casts import cast
from funcgrad.transforms.control.operands import row_of
from funcgrad.transforms.control.staging import make_scan


@implements(signal.lfilter)
def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array | None = None) -> Any:
    dtype = np.result_type(*[z.dtype for z in (b, a, x, zi) if z is not None], 1.0)
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(cast(x, dtype), axis, 0)
    delays = max(len(a), len(b)) - 1
    if b.ndim != 1 or a.ndim != 1 or (zi is not None and zi.shape[axis] != delays):
        fix = "Give 1-D coefficients, and a zi with max(len(a), len(b)) - 1 entries along the axis."
        raise StructureError(explain("gives lfilter arrays of the wrong shapes", fix))
    b, a = (np.pad(cast(z, dtype) / cast(a[0], dtype), (0, delays + 1 - len(z))) for z in (b, a))
    nothing = np.zeros((*x.shape[1:], 1), dtype)

    def step(state: Array, sample: Array) -> list[Array]:
        fed = np.concatenate([state, nothing], -1) + b * sample[..., None]
        return [fed[..., 1:] - a[1:] * fed[..., :1], fed[..., 0]]

    start = nothing if zi is None else np.moveaxis(cast(zi, dtype), axis, -1)
    start = np.broadcast_to(start, (*x.shape[1:], delays))
    body, captured = record(step, [start, row_of(x)], "lfilter")
    final, y = make_scan(body, captured, [start], [x], len(x))
    y = np.moveaxis(y, 0, axis)
    return y if zi is None else (y, np.moveaxis(final, -1, axis))
