"""The type of a list's items, and the arrays that hold many of them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import unwrap
from funcgrad.core.ir import Array, Var
from funcgrad.primitives.families import zeros_like
from funcgrad.transforms.traceable.control import forms, templates
from funcgrad.transforms.traceable.control.choices import (
    constants_of,
    is_choice,
    is_constant,
    key_of,
)
from funcgrad.transforms.traceable.control.forms import Form, Kind, describe
from funcgrad.transforms.traceable.journal import Journal, Unconvertible
from funcgrad.transforms.traceable.scalar_maths import LARGEST
from funcgrad.transforms.traceable.shadows import ATOMS, current, is_listed


@dataclasses.dataclass(frozen=True)
class Items:
    """The type of a list's items."""

    template: Form
    nested: tuple[int, ...] = ()
    """The lengths of lists within lists, whose innermost items are of the template."""

    @classmethod
    def of(cls, value: Any, book: Journal) -> Items:
        if type(value) is list and is_listed(held := current(value, book)):
            if type(held.used) is not int:
                raise Unconvertible("puts a list of a traced length into another")
            return cls(held.items.template, (held.used, *held.items.nested))
        if type(value) is list and value:
            inner = cls.common(value, book)
            if inner.template.kind is Kind.NUMBER:
                return cls(inner.template, (len(value), *inner.nested))
        form = describe(value, book)
        if any(forms.has_identity(x) and not book.is_made_in_body(x.memory) for x in form.walk()):
            raise Unconvertible("runs over objects that it would have to copy")
        return cls(forms.widest(form))

    @classmethod
    def common(cls, values: Sequence[Any], book: Journal) -> Items:
        kinds = set(map(type, values))
        if kinds <= {float, int, np.float64}:
            values = [
                kind(max(map(abs, values)) if kind is int and kinds == {int} else 0)
                for kind in kinds
            ]
        unlike = {sort_of(x) or id(x): x for x in values}.values()
        return functools.reduce(cls.joined, [cls.of(x, book) for x in unlike])

    def joined(self, other: Items | None) -> Items:
        if other is None:
            return self
        template = templates.join(
            self.template, other.template, "a list's item", widens=True, chooses=True
        )
        if self.nested != other.nested or any(x.kind is Kind.PADDED for x in template.walk()):
            raise Unconvertible("has a list whose items differ in size")
        is_same = template.signature == self.template.signature
        return self if is_same else Items(template, self.nested)

    def flattened(self, value: Any, book: Journal) -> list[Array]:
        if not self.nested:
            return templates.flattened(self.template, describe(value, book))
        return Items(self.template, self.nested[1:]).stacked(value, book)

    def stacked(self, values: Any, book: Journal) -> list[Array]:
        """For each leaf, an array with a row for each of `values`."""
        held = current(values, book)
        types = self.types(0 if is_listed(held) else len(values))
        if is_listed(held):
            return [
                unwrap(x)[: held.used].astype(like.dtype)
                for x, like in zip(held.buffers, types, strict=True)
            ]
        if self.template.kind is Kind.NUMBER and ATOMS.issuperset(map(type, values)):
            return [np.array(values, types[0].dtype).reshape(types[0].shape)]
        if not self.nested and (columns := self._columns(values, book)) is not None:
            return columns
        rows = [self.flattened(value, book) for value in values]
        return (
            [np.stack(column) for column in zip(*rows, strict=True)]
            if rows
            else list(map(zeros_like, types))
        )

    def _columns(self, values: Any, book: Journal) -> list[Array] | None:
        """A quick way for constants, and for records of plain data."""
        template = self.template
        if template.kind is Kind.SAME:
            return []
        if is_choice(template) and not template.parts[1].leaves and all(map(is_constant, values)):
            places = {key_of(x): n for n, x in enumerate(constants_of(template) or ())}
            return [np.array([places[key_of(x)] for x in values], np.int64)]
        if template.kind is not Kind.WHOLE or is_choice(template) or not values:
            return None
        if not all(sort_of(x) for x in values):
            return None
        columns = zip(*[x.values() if type(x) is dict else x for x in values], strict=True)
        pairs = zip(template.parts, columns, strict=True)
        return [x for part, column in pairs for x in Items(part).stacked(column, book)]

    def types(self, count: int) -> list[Var]:
        leaves = [x.value for x in self.template.leaves]
        return [Var((count, *self.nested, *x.shape), x.dtype) for x in leaves]

    def as_array(self, buffers: list[Any]) -> Any:
        """What `np.array` would make of all the rows. None if it would not hold numbers."""
        template = self.template
        if template.kind is Kind.WHOLE:
            is_flat = len(template.parts) == len(template.leaves) == len(list(template.walk())) - 1
            is_even = is_flat and len({x.shape for x in buffers}) == 1
            return np.stack(buffers, 1) if is_even and template.layout[0] in (tuple, list) else None
        return None if template.kind is Kind.SAME else buffers[0].copy()


def sort_of(record: Any) -> Any:
    """Equal for tuples or dicts of plain data that have one template. None for any other value."""
    kind = type(record)
    is_tuple = kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))
    if not is_tuple and kind is not dict:
        return None
    fields = record if is_tuple else record.values()
    sorts = [type(x) if _is_number(x) else is_constant(x) and key_of(x) for x in fields]
    return (kind, is_tuple or tuple(record), *sorts) if all(sorts) else None


def _is_number(value: Any) -> bool:
    return type(value) in (float, np.float64, np.int64, bool) or (
        type(value) is int and abs(value) <= LARGEST
    )


def _rows_joined(whole: Any, axis: int) -> Any:
    return whole.reshape(-1, *whole.shape[2:]) if whole.ndim > 1 and axis == 0 else None


JOINING: dict[Any, Any] = {
    np.stack: lambda whole, axis: np.moveaxis(whole, 0, axis),
    np.concatenate: _rows_joined,
    np.vstack: lambda x, _: x.reshape(len(x), -1) if x.ndim < 3 else _rows_joined(x, 0),
    np.hstack: lambda whole, _: whole.reshape(-1) if whole.ndim < 3 else None,
    np.column_stack: lambda whole, _: whole.T if whole.ndim == 2 else None,
}  # fmt: skip
"""These would take an array's rows one by one."""
