"""The linear recursive filter, as a `scan`, and the filters that are made of it."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from funcgrad.arrays.registry import implements, unsupported_option
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.recording import record
from funcgrad.interpreters.operands import row_of
from funcgrad.primitives.casts import cast
from funcgrad.scipy.signal._convolution import convolve
from funcgrad.transforms.control.staging import make_scan

_PADDINGS: dict[str | None, dict[str, Any]] = {
    "odd": {"mode": "reflect", "reflect_type": "odd"},
    "even": {"mode": "reflect"},
    "constant": {"mode": "edge"},
    None: {},
}


def _normalised(b: Array, a: Array, dtype: np.dtype[Any]) -> list[Array]:
    """The coefficients at one length, with `a[0]` equal to 1."""
    b, a = np.atleast_1d(cast(b, dtype)), np.atleast_1d(cast(a, dtype))
    return [np.pad(z / a[0], (0, max(len(a), len(b)) - len(z))) for z in (b, a)]


def _without_feedback(b: Array, x: Array, axis: int, zi: Array | None) -> Any:
    """A convolution along the first axis, which forgets a NaN as soon as it has passed it."""
    whole = convolve(x, b.reshape(-1, *[1] * (x.ndim - 1)))
    if zi is None:
        return np.moveaxis(whole[: len(x)], 0, axis)
    start = np.moveaxis(cast(zi, x.dtype), axis, 0)
    whole = np.concatenate([whole[: len(start)] + start, whole[len(start) :]])
    return np.moveaxis(whole[: len(x)], 0, axis), np.moveaxis(whole[len(x) :], 0, axis)


@implements(signal.lfilter)
def lfilter(b: Array, a: Array, x: Array, axis: int = -1, zi: Array | None = None) -> Any:
    dtype = np.result_type(*[z.dtype for z in (b, a, x, zi) if z is not None], 1.0)
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(cast(x, dtype), axis, 0)
    delays = max(len(a), len(b)) - 1
    if b.ndim != 1 or a.ndim != 1 or (zi is not None and zi.shape[axis] != delays):
        fix = "Give 1-D coefficients, and a zi with max(len(a), len(b)) - 1 entries along the axis."
        raise StructureError(explain("gives lfilter arrays of the wrong shapes", fix))
    if len(a) == 1 and x.size:
        return _without_feedback(cast(b, dtype) / cast(a, dtype), x, axis, zi)
    b, a = _normalised(b, a, dtype)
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


@implements(signal.sosfilt)
def sosfilt(sos: Array, x: Array, axis: int = -1, zi: Array | None = None) -> Any:
    sos, finals = np.atleast_2d(sos), []
    if sos.shape[1:] != (6,) or (zi is not None and len(zi) != len(sos)):
        problem = f"gives sosfilt sections of shape {sos.shape}"
        raise StructureError(explain(problem, "Give each 6 coefficients, and its own part of zi."))
    for n, section in enumerate(sos):
        x = lfilter(section[:3], section[3:], x, axis, None if zi is None else zi[n])
        if zi is not None:
            x, final = x
            finals.append(final)
    return x if zi is None else (x, np.stack(finals))


@implements(signal.lfilter_zi)
def lfilter_zi(b: Array, a: Array) -> Array:
    """Under a unit step the output settles at the gain, and each delay holds the later terms."""
    b, a = _normalised(b, a, np.result_type(b.dtype, a.dtype, 1.0))
    return np.cumsum((b - a * np.sum(b) / np.sum(a))[::-1])[-2::-1]


@implements(signal.filtfilt)
def filtfilt(
    b: Array, a: Array, x: Array, axis: int = -1, padtype: Any = "odd", padlen: int | None = None
) -> Array:
    if padtype not in _PADDINGS:
        raise unsupported_option(signal.filtfilt, f"{padtype=}", f"Use one of {list(_PADDINGS)}.")
    x = np.moveaxis(x, axis, -1)
    edge = 0 if padtype is None else 3 * max(a.size, b.size) if padlen is None else padlen
    if (size := x.shape[-1]) <= edge:
        problem = f"gives filtfilt {size} samples, which must be more than padlen={edge}"
        raise ValueError(explain(problem, "Pass a smaller padlen."))
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(edge, edge)], **_PADDINGS[padtype])
    steady = lfilter_zi(b, a)
    for _ in ("forward", "backward"):
        x = lfilter(b, a, x, zi=steady * x[..., :1])[0][..., ::-1]
    return np.moveaxis(x[..., edge : edge + size], -1, axis)
