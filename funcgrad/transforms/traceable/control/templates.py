"""Two forms join into a template, of which the leaves are what differs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.ir import Array, Var
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import gather
from funcgrad.transforms.jit.paths import is_doubted
from funcgrad.transforms.traceable.control import aliases, choices, padded
from funcgrad.transforms.traceable.control.forms import (
    ANYTHING,
    MAYBE_BOXED,
    NUMBERS,
    Form,
    Kind,
    Unsure,
    memory_in,
    template_of,
    unsure,
    widest,
)
from funcgrad.transforms.traceable.journal import Journal, Unconvertible
from funcgrad.transforms.traceable.places import UNSET

_MOST_CONSTANTS = 256

LISTS: dict[str, Callable[..., Form]] = {}
"""`lists` fills it: how to describe a list of numbers as a count and an array."""


def join(a: Form, b: Form, what: object, widens: bool = False, chooses: bool = False) -> Form:
    """A template for both. `widens`: it is for a loop, whose total may turn complex. `chooses`:
    constants that differ may become a `Choice`."""
    if a.kind is Kind.ANYTHING or b.kind is Kind.ANYTHING:
        return (widest if widens else _general)(b if a.kind is Kind.ANYTHING else a)
    if _is_same(a, b):
        return Form(Kind.SAME, a.source)
    kinds, is_unsure = {a.kind, b.kind}, any(x.layout == (Unsure, None) for x in (a, b))
    if not is_unsure and (joined := _joined_choices(a, b, what, widens, chooses)) is not None:
        return joined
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
            pairs = zip(a.parts, b.parts, strict=True)
            parts = tuple(join(x, y, what, widens, chooses) for x, y in pairs)
            if a.layout[0] is list and a.layout[1]:  # Held as arrays, it takes the larger room.
                parts = tuple(x.parts[0] if x.kind is Kind.PADDED else x for x in parts)
            return Form(Kind.WHOLE, parts=parts, layout=a.layout, rebuild=a.rebuild)
    raise Unconvertible(f"makes {what} either {_name(a)} or {_name(b)}")


def _name(form: Form) -> str:
    if form.kind is Kind.ARRAY:
        return f"an array of {form.value.dtype} and shape {form.value.shape}"
    if choices.is_choice(form):
        return "one of several constants"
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
        return a.kind is b.kind is Kind.SAME or a.source is not None  # A template has none.
    x, y = a.source, b.source
    is_plain = type(x) is type(y) and type(x) in (str, bytes, range, *NUMBERS, *NUMBERS.values())
    return is_plain and repr(x) == repr(y)


def _general(form: Form) -> Form:
    """A template for `form` alone. What is not traced stays as it is."""
    traced = [x for x in form.leaves if isinstance(x.value, Tracer)]
    is_alive = all(type(x.value) is aliases.Stale or x.value.trace.is_open for x in traced)
    if form.kind is Kind.ANYTHING or (
        form.source is not None and is_alive and not _is_changed(form)
    ):
        return form if form.kind is Kind.ANYTHING else Form(Kind.SAME, form.source)
    return template_of(form, _general)


def _is_changed(form: Form) -> bool:
    """Whether it may be a view or a scalar of a body's trace, which holds only a constant."""
    arrays = [x.source for x in form.walk() if type(x.source) is TracedArray]
    return any(x._owner is not None and not x._owner.is_open for x in arrays)


def _joined_numbers(a: Form, b: Form, widens: bool) -> Form | None:
    kinds = [x.value.dtype.type(0).item() if x.is_weak else x.value.dtype for x in (a, b)]
    dtype = np.result_type(*kinds)
    real = [x for x in (a, b) if x.value.dtype.kind != "c"]
    if dtype.kind == "c" and not widens and any(isinstance(x.value, Tracer) for x in real):
        return None
    layout = a.layout or b.layout or (None if a.kind is b.kind else MAYBE_BOXED)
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


def _as_whole(form: Form, other: Form) -> Form:
    """`form` in the layout of `other`, where that has a more general one."""
    if other.kind is Kind.WHOLE and other.layout[0] is Unsure:
        return unsure(form)
    if choices.is_choice(other) and form.layout not in (other.layout, (Unsure, None)):
        return _as_choice(form, choices.constants_of(other) or ())
    return as_listed(form, other.item) if other.item else form


def _as_choice(form: Form, constants: tuple[Any, ...]) -> Form:
    """With its index among these constants, which include its own."""
    places = {choices.key_of(x): n for n, x in enumerate(constants)}
    own = [places.get(choices.key_of(x), 0) for x in choices.constants_of(form) or ()]
    if not choices.is_choice(form):
        index = Form(Kind.NUMBER, None, np.int64(own[0] if own else choices.OTHER))
        return choices.form_of(constants, index, ANYTHING if own else form)
    index, other = form.parts
    if own != list(range(len(own))):
        table, old = np.array([choices.OTHER, *own]), index
        renumbered = lambda _: gather(table, _contents(old) - choices.OTHER)  # noqa: E731
        index = Form(Kind.NUMBER, None, Var.like(np.int64(0)), rebuild=renumbered)
    return choices.form_of(constants, index, other)


def _joined_choices(a: Form, b: Form, what: object, widens: bool, chooses: bool) -> Form | None:
    if not (chooses or choices.is_choice(a) or choices.is_choice(b)):
        return None
    first, second = choices.constants_of(a), choices.constants_of(b)
    if first is None or second is None or not (first or second):
        return None
    constants = tuple({choices.key_of(x): x for x in (*first, *second)}.values())
    if len(constants) > max(_MOST_CONSTANTS, len(first), len(second)):
        return None
    others = [_as_choice(x, constants).parts[1] for x in (a, b)]
    other = join(others[0], others[1], what, widens, chooses)
    index = Form(Kind.NUMBER, None, Var.like(np.int64(0)))
    return choices.form_of(constants, index, ANYTHING if other.kind is Kind.ANYTHING else other)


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
