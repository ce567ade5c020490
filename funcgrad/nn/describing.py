"""The text that a module prints as: its fields, with shapes for arrays, and a parameter count."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad import tree
from funcgrad.arrays.traced_array import TracedArray
from funcgrad.nn.tensors import is_foreign_weight

Fields = Callable[[Any], list[tuple[str, Any]] | None]
"""Gives the labelled fields of a module, and None for anything else."""

_WIDTH = 88
_INDENT = "  "


def describe(module: Any, fields: Fields, trainable: Sequence[bool]) -> str:
    sizes = [getattr(leaf, "size", 0) for leaf in tree.leaves(module)]
    total, trained = sum(sizes), sum(itertools.compress(sizes, trainable))
    text = _text(module, fields, _WIDTH)
    if total:
        text += f"  # {total:,} parameter{'s' * (total != 1)}"
    return text if trained == total else f"{text}, {total - trained:,} frozen"


def _text(value: Any, fields: Fields, width: int) -> str:
    if (named := fields(value)) is not None:
        opening, closing = f"{type(value).__name__}(", ")"
        entries = [(f"{name}=", entry) for name, entry in named]
    elif type(value) is dict:
        opening, closing = "{", "}"
        entries = [(f"{name!r}: ", entry) for name, entry in value.items()]
    elif type(value) in (list, tuple):
        opening, closing = ("[", "]") if type(value) is list else ("(", ")")
        entries = [("", entry) for entry in value]
    else:
        return _leaf_text(value)
    parts = [label + _text(entry, fields, width - len(_INDENT)) for label, entry in entries]
    line = opening + ", ".join(parts) + "," * (type(value) is tuple and len(parts) == 1) + closing
    if len(line) <= width and "\n" not in line:
        return line
    body = textwrap.indent("".join(f"{part},\n" for part in parts), _INDENT)
    return f"{opening}\n{body}{closing}"


def _leaf_text(value: Any) -> str:
    if isinstance(value, TracedArray | np.ndarray | np.number | np.bool_) or is_foreign_weight(
        value
    ):
        return f"{value.dtype}[{', '.join(map(str, value.shape))}]"
    return getattr(value, "__name__", repr(value)) if callable(value) else repr(value)
