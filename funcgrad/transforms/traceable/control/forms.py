"""Takes Python values apart into arrays, so that a loop can carry them or a branch can choose.

A `Form` describes one value, or as a template many: see `templates`.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, boxed, contents, new_traced_array, snapshot
from funcgrad.arrays.weak_types import python_bool
from funcgrad.core import trees
from funcgrad.core.ir import Array, Var
from funcgrad.core.trace import current_trace
from funcgrad.core.tracer import Tracer
from funcgrad.transforms.traceable.control import aliases, padded, windows
from funcgrad.transforms.traceable.journal import Journal, new
from funcgrad.transforms.traceable.places import UNSET, Contents
from funcgrad.transforms.traceable.scalar_maths import LARGEST
from funcgrad.transforms.traceable.shadows import Deferred, current, is_listed
from funcgrad.transforms.traceable.swaps import Home, home_of

_MOST_PARTS, DEEPEST = 256, 6
MAYBE_BOXED = "a scalar or a 0-d array"
"""The layout of a number that is one on some paths and the other on others. It has a memory."""

NUMBERS = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}


class Kind(enum.Enum):
    ANYTHING = enum.auto()
    """Nothing will read it."""
    SAME = enum.auto()
    """Just this object."""
    NUMBER = enum.auto()
    ARRAY = enum.auto()
    PADDED = enum.auto()
    """Its parts are an array, and its length along each axis."""
    WHOLE = enum.auto()
    """It has parts, from which `rebuild` makes it."""


@dataclasses.dataclass(frozen=True, eq=False)
class Form:
    kind: Kind
    source: Any = None
    """The value that it describes."""
    value: Array = None
    """A leaf's contents, or in a template its type."""
    is_weak: bool = False
    parts: tuple[Form, ...] = ()
    layout: Any = None
    """Of a whole: its class, and whatever else must agree."""
    rebuild: Callable[[list[Any]], Any] | None = None
    memory: Any = None
    """Of a mutable value: what a write to it would change."""
    item: Form | None = None
    """Of a list of numbers that is held as a count and an array: their template."""

    def walk(self) -> Iterator[Form]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def leaves(self) -> list[Form]:
        return [x for x in self.walk() if x.kind is Kind.NUMBER or x.kind is Kind.ARRAY]

    @property
    def signature(self) -> Any:
        """Equal for templates that take the same values."""
        return [
            (x.kind, x.layout, x.is_weak, len(x.parts), id(x.source) * (x.kind is Kind.SAME))
            + ((x.value.shape, x.value.dtype) if x.value is not None else ())
            for x in self.walk()
        ]


ANYTHING = Form(Kind.ANYTHING)
"""It also serves as a value that nothing will read."""


@dataclasses.dataclass(frozen=True)
class Unsure:
    """What a variable holds if it has been assigned on some paths only."""

    value: Any
    is_bound: Any


def describe(value: Any, book: Journal, depth: int = 0) -> Form:
    held = current(value, book)
    kind = type(held)
    if held is ANYTHING:
        return ANYTHING
    if kind in NUMBERS and (kind is not int or abs(held) <= LARGEST):
        return Form(Kind.NUMBER, value, NUMBERS[kind](held), is_weak=True)
    if issubclass(kind, np.number | np.bool_) and held.dtype.kind in "biufc":
        return Form(Kind.NUMBER, value, held)
    if kind is TracedArray or (kind is np.ndarray and held.dtype.kind in "biufc"):
        inside = contents(held) if kind is TracedArray else snapshot(held)
        if hasattr(held, "_maybe_boxed"):
            return Form(Kind.NUMBER, value, inside, layout=MAYBE_BOXED, memory=held)
        if not isinstance(held, np.ndarray):
            return Form(Kind.NUMBER, value, inside, held._weak or hasattr(held, "_counts"))
        return Form(Kind.ARRAY, value, inside, memory=aliases.memory_of(value, book))
    if kind is padded.Padded:
        data, lengths = held.packed()
        parts = tuple(describe(x, book) for x in (data, *lengths))
        return Form(Kind.PADDED, value, parts=parts, memory=aliases.memory_of(held.data, book))
    if issubclass(kind, Deferred):
        return held.describe(book)
    items, layout, rebuild = _taken_apart(held, book) if depth < DEEPEST else (None,) * 3
    if items is None or len(items) > _MOST_PARTS:
        return Form(Kind.SAME, value)
    parts = tuple(describe(item, book, depth + 1) for item in items)
    memory = None if isinstance(held, tuple | Unsure) else held
    return Form(Kind.WHOLE, value, None, False, parts, (kind, layout), rebuild, memory)


def _taken_apart(value: Any, book: Journal) -> tuple[Any, Any, Any]:
    kind = type(value)
    if kind is Unsure:
        return (value.value, value.is_bound), None, lambda parts: Unsure(*parts)
    if kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return value, None, getattr(kind, "_make", kind)
    if kind is dict:
        keys = tuple(value)
        return list(value.values()), keys, lambda parts: dict(zip(keys, parts, strict=True))
    if kind is SimpleNamespace:
        items, keys, rebuilt = _taken_apart(vars(value), book)
        return items, keys, lambda parts: SimpleNamespace(**rebuilt(parts))
    is_plain = all(base is object or base.__flags__ & 1 << 9 for base in type.mro(kind))
    is_open = is_plain and not callable(value) and home_of(kind.__module__) is Home.FOLLOWED
    if isinstance(value, type | enum.Enum) or not is_open:
        if not trees.is_registered(kind):
            return None, None, None
        leaves, structure = trees.flatten_in_order(value)  # A model, or an optimiser's state.
        return leaves, structure, structure.unflatten
    state = object.__getstate__(value)
    members, slots = state if type(state) is tuple else (state, None)
    names, count = (*(members or ()), *(slots or ())), len(members or ())

    def rebuild(parts: list[Any]) -> Any:
        made = object.__new__(kind)
        for place, (name, part) in enumerate(zip(names, parts, strict=True)):
            (vars(made).__setitem__ if place < count else _slot_setter(made))(name, part)
        return made

    return [*(members or {}).values(), *(slots or {}).values()], names, rebuild


def _slot_setter(owner: Any) -> Callable[[str, Any], None]:
    return lambda name, value: object.__setattr__(owner, name, value)


def has_identity(form: Form) -> bool:
    """Whether a copy of it would compare or hash unlike it."""
    return form.kind is Kind.WHOLE and form.layout[0].__eq__ is object.__eq__


def widest(form: Form) -> Form:
    """A template for `form`, and for any other of the same types."""
    return template_of(form, widest)


def template_of(form: Form, of_part: Callable[[Form], Form]) -> Form:
    """`form` with only the type of its value, and `of_part` of each part."""
    if form.kind is Kind.SAME:
        return form
    value = None if form.value is None else Var.like(form.value)
    parts = tuple(map(of_part, form.parts))
    return dataclasses.replace(form, source=None, value=value, parts=parts, memory=None)


def unsure(form: Form) -> Form:
    """The form of a variable that may have no value."""
    if form.kind is Kind.ANYTHING or (form.kind is Kind.WHOLE and form.layout[0] is Unsure):
        return form
    is_bound = form.source is not UNSET
    flag = Form(Kind.NUMBER, is_bound, np.bool_(is_bound), is_weak=True)
    parts = form if is_bound else ANYTHING, flag
    return Form(Kind.WHOLE, None, None, False, parts, (Unsure, None), lambda xs: Unsure(*xs))


def leaf_for(like: Form, value: Array) -> Any:
    """The user's form of a leaf."""
    if like.kind is Kind.ARRAY:
        return boxed(new_traced_array(value, current_trace.get(), ordered=True))
    if like.layout:
        return aliases.maybe_boxed(value)
    if not isinstance(value, Tracer):
        return value.item() if like.is_weak else value[()]
    if like.is_weak and value.dtype.kind == "b":
        return python_bool(value)
    return new_traced_array(value, current_trace.get(), like.is_weak)


def build(template: Form, leaves: Iterator[Any], made: dict[Form, Any]) -> Any:
    """A value of this template, from the user's form of each leaf. `made` gets each part."""
    if template.kind in (Kind.NUMBER, Kind.ARRAY):
        value = next(leaves)
    elif template.kind in (Kind.SAME, Kind.ANYTHING):
        return template.source
    else:
        parts = [build(part, leaves, made) for part in template.parts]
        rebuild: Any = template.rebuild
        value = windows.unpacked(*parts) if template.kind is Kind.PADDED else new(rebuild(parts))
    made[template] = value
    return value


def built(template: Form, values: Iterator[Array], made: dict[Form, Any]) -> Any:
    return build(template, (leaf_for(like, next(values)) for like in template.leaves), made)


def memory_in(value: Any, book: Journal) -> Any:
    held = current(value, book)
    if type(held) is padded.Padded:
        return aliases.memory_of(held.data, book)
    if issubclass(type(held), Deferred):
        return held if is_listed(held) else None
    is_scalar = type(held) is TracedArray and not isinstance(held, np.ndarray)
    is_number = type(held) in NUMBERS or (is_scalar and not hasattr(held, "_maybe_boxed"))
    return None if is_number else aliases.memory_of(value, book)


def is_made_in(memory: Any, books: Sequence[Journal]) -> bool:
    if type(memory) is TracedArray:  # An earlier one that a body writes to is only lent to it.
        lent = Contents(memory).identity
        return any(memory._owner is book.trace and lent not in book.entries for book in books)
    return any(id(memory) in book.fresh for book in books)
