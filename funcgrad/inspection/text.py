"""Short spellings of places, entries, values and operations, shared by every report."""

from __future__ import annotations

import linecache
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array, Params, Shape
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import Source, file_label


class Location(NamedTuple):
    """A line of the user's code. It prints as `file.py:line`."""

    file: str
    line: int

    @property
    def text(self) -> str:
        """The line itself, or "" if its source cannot be found."""
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{file_label(self.file)}:{self.line}"


def location(source: Source | None) -> Location | None:
    return source and Location(source.file, source.line)


def quoted(place: Location | None) -> str:
    """The line itself, indented on a line of its own, if it can be found."""
    return f"\n    {place.text}" if place and place.text else ""


def subscript(index: Sequence[int]) -> str:
    return f"[{', '.join(map(str, index))}]" if len(index) else ""


def index_of(flat: int, shape: Shape) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, shape)))


def number(value: Any, digits: int = 4) -> str:
    value = np.asarray(value).item()
    return str(value) if isinstance(value, int) else f"{value:.{digits}g}"


def brief(value: Array, limit: int = 4) -> str:
    """A small array in full, and a large one by its range."""
    array = np.asarray(value)
    if not array.ndim:
        return number(array)
    if array.size <= limit:
        return f"[{', '.join(brief(row, limit) for row in array)}]"
    if array.dtype.kind == "b":
        return f"{np.count_nonzero(array)} true"
    finite = array[np.isfinite(array)]
    counts = {"nan": np.isnan(array).sum(), "inf": (np.isinf(array) & ~np.isnan(array)).sum()}
    parts = [f"{count} {kind}" for kind, count in counts.items() if count]
    if finite.size and array.dtype.kind == "c":
        parts.append(f"|z| ≤ {number(np.abs(finite).max(), 3)}")
    elif finite.size:
        low, high = number(finite.min(), 3), number(finite.max(), 3)
        parts.append(f"{low} … {high}" if low != high else f"{'rest' if parts else 'all'} {low}")
    return ", ".join(parts)


def is_finite(value: Array | None) -> bool:
    return value is None or value.dtype.kind not in "fc" or bool(np.isfinite(value).all())


def _rule_label(params: Params) -> Any:
    return getattr(params.get("rule"), "label", None)


def operation_name(primitive: Primitive, params: Params) -> str:
    """The primitive's name, or one like `custom_jvp(softplus)` for a function with its own rule."""
    label = _rule_label(params)
    return f"{label.kind}({label.function})" if label else primitive.name


def rule_location(params: Params) -> Location | None:
    """The `def` of the user's derivative rule, if the equation has one."""
    label = _rule_label(params)
    if label is None or label.source is None:
        return None
    file, first = label.source.file, label.source.code.co_firstlineno
    if linecache.getline(file, first).lstrip().startswith("@"):
        lines = range(first, first + 10)
        first = next((n for n in lines if "def " in linecache.getline(file, n)), first)
    return Location(file, first)
