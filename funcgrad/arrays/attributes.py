"""The attributes of ndarray that look at its memory: `flat`, `view`, assignment to `shape`, ..."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, known
from funcgrad.arrays.views import write
from funcgrad.core.dispatch import implementation
from funcgrad.core.errors import MutationError, UnsupportedError, explain
from funcgrad.core.tracer import Tracer

_NO_MEMORY = "A traced value has no memory to look at. Use its shape, dtype and elements instead."
REFUSED = {
    **dict.fromkeys(
        ["base", "byteswap", "ctypes", "data", "flags", "getfield", "setfield", "setflags"],
        _NO_MEMORY,
    ),
    "strides": "For windows, use np.lib.stride_tricks.sliding_window_view.",
    "resize": "Write `a = np.resize(a, shape)` or `a = a.reshape(shape)`.",
    **dict.fromkeys(
        ["dump", "dumps", "tobytes", "tofile", "tostring"],
        "Return the value (with has_aux=True under grad) and save it outside the function.",
    ),
}
"""The attributes that only a constant has, each with advice."""


class _MissingAttributeError(UnsupportedError, AttributeError):
    """Also an AttributeError, so that `hasattr` answers False."""


class FlatIterator:
    """`a.flat`: reads and writes the elements of `a` in C order."""

    def __init__(self, base: Any) -> None:
        self.base = base
        self.index = 0

    def __len__(self) -> int:
        return self.base.size

    @property
    def coords(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.index % max(len(self), 1), self.base.shape)))

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and self.base.shape:
            return self.base[np.unravel_index(range(len(self))[key], self.base.shape)]
        return self.copy()[key].copy()

    def __setitem__(self, key: Any, values: Any) -> None:
        is_index = np.result_type(getattr(key, "dtype", int)).kind in "iu" and hasattr(key, "dtype")
        np.put(
            self.base, key if is_index or type(key) is int else np.arange(len(self))[key], values
        )

    def copy(self) -> Any:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.copy(), dtype)


def _view(self: Any, dtype: Any = None, type: Any = None) -> Any:
    if dtype is np.ndarray:
        dtype = None
    if type in (None, np.ndarray) and (dtype is None or self.dtype == dtype):
        return self[...]
    if not isinstance(contents(self), Tracer):
        return np.asarray(self).view(*[x for x in (dtype, type) if x is not None])
    fix = (
        "Use astype to convert values. Between complex numbers and pairs of reals, write "
        "x[..., ::2] + 1j * x[..., 1::2], or np.stack([z.real, z.imag], -1)."
    )
    raise UnsupportedError(explain("views the bytes of a traced value as another type", fix))


def _set_shape(self: TracedArray, shape: Any) -> None:
    if hasattr(self, "_writes") or not self.shape:
        problem = "assigns to the shape of an array that has been sliced, or is a view or a scalar"
        raise MutationError(explain(problem, "Write `a = a.reshape(shape)`."))
    write(self, lambda whole, _: np.reshape(whole, shape))


def _refusing(name: str) -> property:
    def get(self: TracedArray) -> Any:
        if isinstance(contents(self), Tracer) or name in ("resize", "setfield", "setflags"):
            raise _MissingAttributeError(explain(f"uses .{name} of a traced value", REFUSED[name]))
        return getattr(np.asarray(self), name)

    return property(get)


def _to_device(self: TracedArray, device: Any, *, stream: Any = None) -> Any:
    np.empty(0).to_device(device, stream=stream)
    return implementation(np.asarray)(self)


_ATTRIBUTES: dict[str, Any] = {
    "flat": property(
        FlatIterator, lambda self, values: FlatIterator(self).__setitem__(..., values)
    ),
    "shape": property(vars(TracedArray)["shape"].fget, _set_shape),
    "view": _view,
    "device": "cpu",
    "to_device": _to_device,
    "is_integer": lambda self: self == np.floor(self),
    "__trunc__": lambda self: math.trunc(known(self, "takes math.trunc of a traced value").item()),
    "__array_namespace__": lambda self, api_version=None: sys.modules["funcgrad.numpy"],
    **{name: _refusing(name) for name in REFUSED},
}
for _name, _attribute in _ATTRIBUTES.items():
    setattr(TracedArray, _name, _attribute)
