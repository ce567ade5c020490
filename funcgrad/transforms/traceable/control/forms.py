"""Takes Python values apart into arrays, so that a loop can carry them or a branch can choose.

A `Form` describes one value. Two forms join into a template, of which the leaves are what differs.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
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
from funcgrad.primitives.casts import cast
from funcgrad.primitives.families import zeros_like
from funcgrad.transforms.jit.paths import is_doubted
from funcgrad.transforms.traceable.control import aliases, padded, windows
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, new
from funcgrad.transforms.traceable.places import UNSET, Contents
from funcgrad.transforms.traceable.scalar_maths import LARGEST
from funcgrad.transforms.traceable.shadows import Deferred, current
from funcgrad.transforms.traceable.swaps import Home, home_of

_MOST_PARTS, DEEPEST = 256, 6
_MAYBE_BOXED = "a scalar or a 0-d array"
"""The layout of a number that is one on some paths and the other on others. It has a memory."""

_NUMBERS = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}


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

LISTS: dict[str, Callable[..., Form]] = {}
"""`lists` fills it: how to describe a list of numbers as a count and an array."""


@dataclasses.dataclass(frozen=True)
class Unsure:
    """What a variable holds if it has been assigned on some paths only."""

    value: Any
    is_bound: Any


def describe(value: Any, book: Journal, depth: int = 0) -> Form:
    held = current(value, book)
    kind = type(held)
    if kind in _NUMBERS and (kind is not int or abs(held) <= LARGEST):
        return Form(Kind.NUMBER, value, _NUMBERS[kind](held), is_weak=True)
    if issubclass(kind, np.number | np.bool_) and held.dtype.kind in "biufc":
        return Form(Kind.NUMBER, value, held)
    if kind is TracedArray or (kind is np.ndarray and held.dtype.kind in "biufc"):
        inside = contents(held) if kind is TracedArray else snapshot(held)
        if hasattr(held, "_maybe_boxed"):
            return Form(Kind.NUMBER, value, inside, layout=_MAYBE_BOXED, memory=held)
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


def _name(form: Form) -> str:
    if form.kind is Kind.ARRAY:
        return f"an array of {form.value.dtype} and shape {form.value.shape}"
    if form.kind is Kind.WHOLE and form.layout[0] is list and form.layout[1]:
        return "a list that a loop has made"
    if form.kind is Kind.WHOLE:
        return f"a {form.layout[0].__name__} of {len(form.parts)}"
    if form.kind is Kind.SAME:
        if type(form.source) is int:
            return "an integer of more than 62 bits"
        is_short = isinstance(form.source, str | None) or form.source is UNSET
        return repr(form.source)[:30] if is_short else f"a {type(form.source).__name__}"
    return "an array" if form.kind is Kind.PADDED else "a number"


def _is_same(a: Form, b: Form) -> bool:
    if a.source is b.source:
        return a.kind is Kind.SAME or a.source is not None
    x, y = a.source, b.source
    is_plain = type(x) is type(y) and type(x) in (str, bytes, range, *_NUMBERS, *_NUMBERS.values())
    return is_plain and repr(x) == repr(y)


def join(a: Form, b: Form, what: object, widens: bool = False) -> Form:
    """A template for both. `widens`: it is for a loop, whose total may turn complex."""
    if a.kind is Kind.ANYTHING or b.kind is Kind.ANYTHING:
        return (widest if widens else _general)(b if a.kind is Kind.ANYTHING else a)
    if _is_same(a, b):
        return Form(Kind.SAME, a.source)
    kinds = {a.kind, b.kind}
    if kinds <= {Kind.NUMBER, Kind.ARRAY} and not a.value.shape and not b.value.shape:
        if (joined := _joined_numbers(a, b, widens)) is not None:
            return joined
    elif kinds <= {Kind.ARRAY, Kind.PADDED}:
        if (joined := _joined_arrays(a, b)) is not None:
            return joined
    elif (a.item or b.item) and (joined := _joined_lists(a, b, what, widens)) is not None:
        return joined
    elif Kind.WHOLE in kinds:
        a, b = _as_whole(a, b), _as_whole(b, a)
        if a.kind is b.kind and a.layout == b.layout and len(a.parts) == len(b.parts):
            parts = tuple(join(x, y, what, widens) for x, y in zip(a.parts, b.parts, strict=True))
            if a.layout[0] is list and a.layout[1]:  # Held as arrays, it takes the larger room.
                parts = tuple(x.parts[0] if x.kind is Kind.PADDED else x for x in parts)
            return Form(Kind.WHOLE, parts=parts, layout=a.layout, rebuild=a.rebuild)
    raise Unconvertible(f"makes {what} either {_name(a)} or {_name(b)}")


def _general(form: Form) -> Form:
    """A template for `form` alone. What is not traced stays as it is."""
    traced = [x for x in form.leaves if isinstance(x.value, Tracer)]
    is_alive = all(type(x.value) is aliases.Stale or x.value.trace.is_open for x in traced)
    if form.kind is Kind.ANYTHING or (
        form.source is not None and is_alive and not _is_changed(form)
    ):
        return form if form.kind is Kind.ANYTHING else Form(Kind.SAME, form.source)
    if form.kind is Kind.SAME:
        return form
    value = None if form.value is None else Var.like(form.value)
    parts = tuple(map(_general, form.parts))
    return dataclasses.replace(form, source=None, value=value, parts=parts, memory=None)


def widest(form: Form) -> Form:
    """A template for `form`, and for any other of the same types."""
    if form.kind is Kind.SAME:
        return form
    value = None if form.value is None else Var.like(form.value)
    parts = tuple(map(widest, form.parts))
    return dataclasses.replace(form, source=None, value=value, parts=parts, memory=None)


def _is_changed(form: Form) -> bool:
    """Whether it may be a view or a scalar of a body's trace, which holds only a constant."""
    arrays = [x.source for x in form.walk() if type(x.source) is TracedArray]
    return any(x._owner is not None and not x._owner.is_open for x in arrays)


def unsure(form: Form) -> Form:
    """The form of a variable that may have no value."""
    if form.kind is Kind.ANYTHING or (form.kind is Kind.WHOLE and form.layout[0] is Unsure):
        return form
    is_bound = form.source is not UNSET
    flag = Form(Kind.NUMBER, is_bound, np.bool_(is_bound), is_weak=True)
    parts = form if is_bound else ANYTHING, flag
    return Form(Kind.WHOLE, None, None, False, parts, (Unsure, None), lambda xs: Unsure(*xs))


def _as_whole(form: Form, other: Form) -> Form:
    """`form` in the layout of `other`, where that has a more general one."""
    if other.kind is Kind.WHOLE and other.layout[0] is Unsure:
        return unsure(form)
    return as_listed(form, other.item) if other.item else form


def _numbers_in(form: Form) -> Sequence[Form] | None:
    """Those of a list that holds nothing else."""
    if form.item is not None:
        return [form.item]
    is_list = form.kind is Kind.WHOLE and form.layout == (list, None)
    is_flat = is_list and all(x.kind is Kind.NUMBER and not x.layout for x in form.parts)
    return form.parts if is_flat else None


def as_listed(form: Form, item: Form | None = None) -> Form:
    """A list of numbers, as if it were held as an array. Any other form stays as it is."""
    if form.item is not None or (numbers := _numbers_in(form)) is None or not (numbers or item):
        return form
    item = item or _common(numbers)
    dtype, count = item.value.dtype, len(numbers)

    def stacked() -> Array:
        """Only the body that the numbers belong to can do this."""
        return np.stack([cast(x.value, dtype) for x in numbers]) if count else np.zeros(0, dtype)

    length = Form(Kind.NUMBER, count, np.int64(count), is_weak=True)
    data = Form(Kind.ARRAY, None, Var((count,), dtype), rebuild=lambda _: stacked())
    listed = LISTS["numbers"](item, (length, data))
    return dataclasses.replace(listed, source=form.source, memory=form.memory)


def _common(numbers: Sequence[Form]) -> Form:
    return functools.reduce(lambda a, b: _joined_numbers(a, b, True), numbers, widest(numbers[0]))  # type: ignore[arg-type, return-value]


def _joined_lists(a: Form, b: Form, what: object, widens: bool) -> Form | None:
    if (first := _numbers_in(a)) is None or (second := _numbers_in(b)) is None:
        return None
    item = _common([*first, *second])
    (count, data), (other, more) = (as_listed(x, item).parts for x in (a, b))
    if Kind.SAME in (data.kind, more.kind):
        return None
    room = Var((max(data.value.size, more.value.size),), item.value.dtype)
    return LISTS["numbers"](item, (join(count, other, what, widens), Form(Kind.ARRAY, None, room)))


def _joined_numbers(a: Form, b: Form, widens: bool) -> Form | None:
    kinds = [x.value.dtype.type(0).item() if x.is_weak else x.value.dtype for x in (a, b)]
    dtype = np.result_type(*kinds)
    real = [x for x in (a, b) if x.value.dtype.kind != "c"]
    if dtype.kind == "c" and not widens and any(isinstance(x.value, Tracer) for x in real):
        return None
    layout = a.layout or b.layout or (None if a.kind is b.kind else _MAYBE_BOXED)
    if layout and is_doubted(aliases.SCALARS):
        return None
    kind = Kind.NUMBER if layout else a.kind
    return Form(kind, None, Var((), dtype), a.is_weak and b.is_weak, layout=layout)


def _joined_arrays(a: Form, b: Form) -> Form | None:
    x, y = (form.parts[0].value if form.parts else form.value for form in (a, b))
    if x.dtype != y.dtype or x.ndim != y.ndim:
        return None
    data = Form(Kind.ARRAY, None, Var(tuple(map(max, x.shape, y.shape)), x.dtype))
    if a.kind is b.kind is Kind.ARRAY and x.shape == y.shape:
        return data
    lengths = map(join, _as_padded(a).parts[1:], _as_padded(b).parts[1:], [""] * x.ndim)
    return Form(Kind.PADDED, parts=(data, *lengths))


def _as_padded(form: Form) -> Form:
    if form.kind is Kind.PADDED:
        return form
    lengths = [Form(Kind.NUMBER, size, np.int64(size), is_weak=True) for size in form.value.shape]
    return Form(Kind.PADDED, form.source, parts=(form, *lengths), memory=form.memory)


def matched(template: Form, form: Form) -> Iterator[tuple[Form, Form]]:
    """Each part of a template, in the order of `walk`, with that of a form which it takes."""
    if form.kind is not Kind.ANYTHING:
        form = _as_padded(form) if template.kind is Kind.PADDED else _as_whole(form, template)
    yield template, form
    for place, part in enumerate(template.parts):
        yield from matched(part, form.parts[place] if form.parts else ANYTHING)


def leaf_pairs(template: Form, form: Form) -> list[tuple[Form, Form]]:
    return [pair for pair in matched(template, form) if pair[0].kind in (Kind.NUMBER, Kind.ARRAY)]


def flattened(template: Form, form: Form) -> list[Array]:
    """The contents of `form`, in the types of the template's leaves."""
    return [
        zeros_like(like.value)
        if leaf.kind is Kind.ANYTHING
        else padded.widened(cast(_contents(leaf), like.value.dtype), like.value.shape)
        for like, leaf in leaf_pairs(template, form)
    ]


def _contents(leaf: Form) -> Array:
    return leaf.value if leaf.rebuild is None else leaf.rebuild([])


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


def copies(
    template: Form, form: Form, made: dict[Form, Any], book: Journal
) -> list[tuple[Any, Any]]:
    """For each mutable part of `form`: the memory of the copy that stands for it, and its own."""
    pairs = [(made[like], x) for like, x in matched(template, form) if like in made]
    return [
        (memory_in(copy, book), x.memory)
        for copy, x in pairs
        if x.memory is not None and memory_in(copy, book) is not None
    ]


def memory_in(value: Any, book: Journal) -> Any:
    held = current(value, book)
    if type(held) is padded.Padded:
        return aliases.memory_of(held.data, book)
    if issubclass(type(held), Deferred):
        return held
    is_scalar = type(held) is TracedArray and not isinstance(held, np.ndarray)
    is_number = type(held) in _NUMBERS or (is_scalar and not hasattr(held, "_maybe_boxed"))
    return None if is_number else aliases.memory_of(value, book)


def is_made_in(memory: Any, books: Sequence[Journal]) -> bool:
    if type(memory) is TracedArray:  # An earlier one that a body writes to is only lent to it.
        lent = Contents(memory).identity
        return any(memory._owner is book.trace and lent not in book.entries for book in books)
    return any(id(memory) in book.fresh for book in books)
