"""A result whose length only the run will tell, such as the times of an event under `jit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import concrete
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.traceable.shadows import Deferred

_ADVICE = (
    "Only the run will tell how many steps or events there are. Take single ones, as in "
    "`sol.y[:, -1]` and `sol.t_events[0][0]`, and count them with `.size`. For a whole array, give "
    "`t_eval` and no terminal event, or wrap the function with funcgrad.traceable."
)


def _missing(index: int, count: int) -> Exception:
    problem = f"asks for step or event number {index} of a solution that has {count}"
    return IndexError(explain(problem, "Look at `.size` or `sol.status` first."))


def _no_room(count: int, room: int) -> Exception:
    problem = f"reads a solution with {count} steps or events, of which jit can keep {room}"
    return RuntimeError(explain(problem, "Give t_eval, or make the event terminal."))


def _is_integer(key: Any) -> bool:
    return isinstance(key, int | np.integer) or (
        getattr(key, "shape", None) == () and key.dtype.kind in "iu"
    )


class Ragged(Deferred, NDArrayOperatorsMixin):
    """An array with one axis of unknown length, along which single items can be taken.

    `find()` gives the items, first axis first and padded, and their number. `ends` are the first
    and the last, where these are to be had for less.
    """

    def __init__(
        self,
        find: Callable[[], tuple[Array, Array]],
        shape: tuple[int, ...],
        axis: int = 0,
        ends: Array | None = None,
    ) -> None:
        """`shape` is that of one item."""
        self._find, self._shape, self._axis, self._ends = find, shape, axis, ends
        self.ndim = len(shape) + 1

    def _found(self) -> tuple[Array, Array]:
        items, count = self._find()
        check(count > len(items), count, np.int64(len(items)), error=_no_room)
        return items, count

    def exact(self) -> Any:
        items, count = self._found()
        count = int(concrete(count, "needs the length of a solver's result", _ADVICE))
        return wrap(np.moveaxis(items[:count], 0, self._axis))

    def _item(self, index: Any) -> Array:
        if self._ends is not None and type(index) is int and index in (0, -1):
            return self._ends[index]
        (items, count), index = self._found(), cast(asarray(unwrap(index)), np.int64)
        check((index < -count) | (index >= count), index, count, error=_missing)
        return gather(items, np.clip(np.where(index < 0, index + count, index), 0, len(items) - 1))

    def __getitem__(self, key: Any) -> Any:
        keys = list(key) if type(key) is tuple else [key]
        if keys and keys[0] is Ellipsis:
            keys[:1] = [slice(None)] * (self.ndim + 1 - len(keys))
        keys += [slice(None)] * (self.ndim - len(keys))
        if len(keys) != self.ndim or not all(type(x) is slice or _is_integer(x) for x in keys):
            return self.exact()[key]
        own, others = keys.pop(self._axis), tuple(keys)
        if _is_integer(own):
            return wrap(self._item(own))[others] if others else wrap(self._item(own))
        if own != slice(None):
            return self.exact()[key]

        def part(items: Array) -> Array:
            return asarray(unwrap(wrap(items)[(slice(None), *others)]))

        def find() -> tuple[Array, Array]:
            items, count = self._find()
            return part(items), count

        shape = part(np.zeros((1, *self._shape))).shape[1:]
        ends = None if self._ends is None else part(self._ends)
        return Ragged(find, shape, min(self._axis, len(shape)), ends)

    @property
    def T(self) -> Ragged:  # noqa: N802
        return Ragged(self._find, self._shape, self.ndim - 1 - self._axis, self._ends)

    @property
    def size(self) -> Any:
        return wrap(self._find()[1] * int(np.prod(self._shape)), weak=True)

    def length(self) -> Any:
        return self._shape[0] if self._axis else wrap(self._find()[1], weak=True)

    def __len__(self) -> int:
        return self._shape[0] if self._axis else len(self.exact())

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self))) if self._axis else iter(self.exact())

    def as_operand(self, is_beside_array: bool) -> Any:
        return self.exact()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.exact(), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.exact(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(_exact, inputs), **options)

    def __repr__(self) -> str:
        shape: list[Any] = list(self._shape)
        shape.insert(self._axis, "?")
        return f"TracedArray<[{','.join(map(str, shape))}]>"


def _exact(value: Any) -> Any:
    return value.exact() if type(value) is Ragged else value
