"""Lets a plain array take traced values, by giving its memory a traced array as a shadow.

Arrays stay NumPy's own for as long as they can, so all code that has no traced value runs as it
always did. Once one is stored, every use of that memory, through any view, goes to the shadow. The
memory itself is filled with NaN, so that a use which no hook sees cannot give a stale number.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.matrices import TracedMatrix
from funcgrad.arrays.traced_array import TracedArray, boxed, contents, new_traced_array, snapshot
from funcgrad.arrays.views import view_of
from funcgrad.core.constants import is_locked
from funcgrad.core.errors import MutationError, UnsupportedError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.gathering import gather
from funcgrad.transforms.traceable.journal import Journal
from funcgrad.transforms.traceable.places import Entry, Memory
from funcgrad.transforms.traceable.swaps import Home, home_of

ATOMS = frozenset([
    int, float, bool, complex, str, bytes, type(None), type(...), type, range,
    *(np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]),
])  # fmt: skip
"""Types whose values hold nothing that could be traced."""

TABLES: list[Callable[[Any, Journal], Any]] = []
"""`current` for an object of pandas. `shared_tables` adds it."""


class Deferred:
    """A list or an array that is held in another form, since only the run will tell its size."""

    __slots__ = ()
    stands_for: type | None = None
    """`list`, for a list that is held as arrays; `object`, for a value of any type, even None."""

    def exact(self) -> Any:
        """The value in its ordinary form, for which its size is guarded."""
        raise NotImplementedError

    def given_to(self, function: Any, args: Any, kwargs: Any) -> Any:
        """The result of a library's function, or NotImplemented if that needs `exact`."""
        return NotImplemented

    def as_operand(self, is_beside_array: bool) -> Any:
        return self

    def length(self) -> Any:
        raise NotImplementedError


def is_listed(value: Any) -> bool:
    return issubclass(type(value), Deferred) and value.stands_for is list


def root_of(array: np.ndarray) -> np.ndarray:
    """The array that owns the memory."""
    root, base = array, array.base
    while base is not None:
        root = base if isinstance(base, np.ndarray) else root
        base = _under(base, array)
    return root


def _under(base: Any, array: np.ndarray) -> Any:
    """`as_strided`, `frombuffer` and `nditer` put other objects in the chain of bases."""
    if type(base) is np.nditer:
        with contextlib.suppress(ValueError):  # It is closed.
            return next((x for x in base.operands if np.may_share_memory(x, array)), None)
    return base.obj if type(base) is memoryview else getattr(base, "base", None)


class Shadow:
    def __init__(self, root: np.ndarray, book: Journal) -> None:
        # It lasts as long as the array would: a loop's body gives the one outside it its result.
        home = next(x for x in book.levels() if not x.is_body or id(root) in x.fresh)
        self.axes = sorted(range(root.ndim), key=lambda axis: -root.strides[axis])
        memory = np.asarray(root).transpose(self.axes)
        if not memory.flags.c_contiguous or root.dtype.kind not in "biufc":
            problem = f"stores a traced value in an array of {root.dtype} that cannot hold one"
            raise UnsupportedError(explain(problem, "Use an array of numbers, as from np.zeros."))
        self.start = np.array(memory, memory.dtype.newbyteorder("="))[()]
        if self.start.shape:
            self.start.setflags(write=False)
        self.traced = boxed(new_traced_array(self.start, home.trace, ordered=True))
        self.is_plain, self.is_spoiled = self.axes == sorted(self.axes), False
        self.is_provisional = home is not book
        keys = id(root), id(self.traced)
        self.forget = functools.partial(_forget, book.shadows, book.watchers, *keys)
        self.root = weakref.ref(root, self.forget)
        if not home.is_body and (home.parent is not None or id(root) not in home.fresh):
            home.note(Entry(book.shadows, id(root)))
        book.shadows[id(root)], book.watchers[id(self.traced)] = self, self._before_write

    def adopt(self, traced: Any, book: Journal) -> None:
        """Makes `traced`, which has the shape of the memory, its shadow."""
        self.unused, self.traced = self.traced, traced  # Its id is still a key of the watchers.
        self.poison(book)

    @property
    def is_clean(self) -> bool:
        """Whether the plain array still has the same contents."""
        return self.traced._value is self.start and not self.is_spoiled

    def _before_write(self, book: Journal) -> None:
        if (root := self.root()) is None:
            return
        if id(root) in book.watchers:
            book.watchers[id(root)](book)
        self.poison(book)

    def poison(self, book: Journal) -> None:
        root = self.root()
        if root is None or self.is_spoiled or (book.is_body and id(root) not in book.fresh):
            return
        self.is_spoiled = True
        if root.dtype.kind in "fc" and root.flags.writeable:
            _back_up(root, book)
            np.ndarray.fill(root, np.nan)

    def view(self, array: np.ndarray) -> TracedArray:
        """What `array`, a view of the plain memory, is of the shadow."""
        root: Any = self.root()
        if array is root and self.is_plain and array.shape == self.traced.shape:
            return self.traced
        whole: Any = self.traced
        offset = array.__array_interface__["data"][0] - root.__array_interface__["data"][0]
        if root.dtype.kind == "c" and array.dtype == root.real.dtype:
            whole = whole.imag if offset % root.itemsize else whole.real
        if whole.dtype != array.dtype.newbyteorder("=") or any(
            stride % root.itemsize for stride in array.strides
        ):
            problem = "views as another type an array that holds traced values"
            raise UnsupportedError(explain(problem, "Use astype, or .real and .imag."))
        steps = [stride // root.itemsize for stride in array.strides]
        return _view(whole, offset // root.itemsize, array.shape, steps)


def _forget(shadows: dict[int, Any], watchers: dict[int, Any], *keys: Any) -> None:
    shadows.pop(keys[0], None)
    watchers.pop(keys[1], None)


def _view(whole: Any, offset: int, shape: tuple[int, ...], steps: list[int]) -> Any:
    """The elements `offset + index @ steps` of `whole`: by slices, where those can reach them."""
    if 0 in shape:
        return np.zeros_like(whole, shape=shape)
    strides = [int(np.prod(whole.shape[axis + 1 :])) for axis in range(whole.ndim)]
    key: list[Any] = [int(index) for index in np.unravel_index(offset, whole.shape)]
    axes = []
    for size, step in [pair for pair in zip(shape, steps, strict=True) if pair[0] > 1]:
        fitting = [n for n, x in enumerate(strides) if step and not step % x and whole.shape[n] > 1]
        if not fitting or type(key[axis := fitting[0]]) is slice:
            break
        last = key[axis] + (size - 1) * (step := step // strides[axis])
        if not 0 <= last < whole.shape[axis]:
            break
        key[axis] = slice(key[axis], None if last + step < 0 else last + step, step)
        axes.append(axis)
    else:
        part = whole[(*key, ...)]
        if axes != sorted(axes):
            part = part.transpose([sorted(axes).index(axis) for axis in axes])
        return (
            part
            if part.shape == shape
            else part[tuple(slice(None) if n > 1 else None for n in shape)]
        )

    def look(value: Array) -> Array:
        if isinstance(value, Tracer):
            places: Any = sum(
                np.ix_(*[np.arange(n) * x for n, x in zip(shape, steps, strict=True)])
            )
            return gather(value.reshape(-1), offset + places)
        flat = np.ascontiguousarray(value).reshape(-1)[offset:]
        return np.lib.stride_tricks.as_strided(flat, shape, [x * flat.itemsize for x in steps])

    return view_of(whole, look(contents(whole)), look)


def current(value: Any, book: Journal) -> Any:
    """What holds the contents of `value` now."""
    if not book.shadows:
        return value
    if not issubclass(type(value), np.ndarray):
        value = book.shadows.get(id(value), value)
        return TABLES[0](value, book) if home_of(type(value).__module__) is Home.TABLES else value
    shadow = book.shadows.get(id(value if value.base is None else root_of(value)))
    if shadow is None or shadow.is_clean:
        return value
    if type(value) is np.ma.MaskedArray and np.ma.is_masked(value):
        problem = "uses a masked array whose data has been given traced values under another name"
        raise UnsupportedError(explain(problem, "Mask the data after writing to it."))
    return TracedMatrix(shadow.view(value)) if type(value) is np.matrix else shadow.view(value)


def holder(value: Any, book: Journal) -> Any:
    """What is to take a subscript or a store for `value`: `current`, unless that is a copy."""
    is_table = home_of(type(value).__module__) is Home.TABLES
    return book.shadows.get(id(value), value) if is_table else current(value, book)


def shadowed(array: np.ndarray, book: Journal) -> Any:
    """`array` as a traced array whose views see later writes."""
    root = root_of(array)
    return (book.shadows.get(id(root)) or Shadow(root, book)).view(array)


def writable(array: np.ndarray, is_traced: bool, book: Journal) -> Any:
    """Where a write to `array` is to go. `is_traced`: the key or the value is."""
    root = root_of(array)
    if not array.flags.writeable and not is_locked(root):
        return array  # NumPy refuses it.
    is_new, shadow = id(root) in book.fresh, book.shadows.get(id(root))
    if not is_new and book.runs_once() and any(id(root) in x.fresh for x in book.levels()):
        problem = f"writes to an array made outside the {book.trace.name} that it runs in"
        raise MutationError(explain(problem, "Write a Python loop, or pass the array as a carry."))
    is_numeric = root.dtype.kind in "biufc"
    if is_traced and isinstance(array, np.ma.MaskedArray):
        snapshot(array)  # It raises.
    if shadow or (is_numeric and (is_traced or is_locked(root) or (book.is_body and not is_new))):
        return (shadow or Shadow(root, book)).view(array)
    if id(root) in book.watchers:
        book.watchers[id(root)](book)
    _back_up(root, book)
    return array


def _back_up(root: np.ndarray, book: Journal) -> None:
    if id(root) not in book.fresh and (Memory, id(root)) not in book.entries:
        book.entries[Memory, id(root)] = (place := Memory(root)), place.get()
        book.trace.constants.changing.add(id(root))
        # An array that has died needs no restoring, and its id may come back.
        place.owner = weakref.ref(root, lambda _: book.entries.pop(place.identity, None))


@contextlib.contextmanager
def provisional_shadows(book: Journal) -> Any:
    """Afterwards, the arrays that only a discarded trial wrote to are plain again."""
    try:
        yield
    finally:
        for shadow in list(book.shadows.values()) if not book.converting else ():
            if vars(shadow).get("is_provisional") and shadow.is_clean:
                shadow.forget()


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `change` of each item of its lists, tuples and dicts; itself if none changes."""
    kind = type(value)
    if kind in ATOMS or (changed := change(value)) is not value:
        return value if kind in ATOMS else changed
    if kind is TracedArray or kind is np.ndarray:
        return value
    if kind is dict:
        items, rebuild = value.values(), lambda made: dict(zip(value, made, strict=True))
    elif kind is list or kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        items, rebuild = value, getattr(kind, "_make", kind)
    else:
        return value
    if ATOMS.issuperset(map(type, items)):
        return value
    made = [mapped(change, item) for item in items]
    return value if all(map(operator.is_, made, items)) else rebuild(made)


def ordinary(value: Any, book: Journal) -> Any:
    """`value` for code that is not followed, with shadows in place of their arrays."""

    def change(item: Any) -> Any:
        item = current(item, book)
        return item.exact() if issubclass(type(item), Deferred) else item

    return mapped(change, value) if book.shadows or book.staged else value
