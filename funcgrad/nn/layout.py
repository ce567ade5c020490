"""Sorts a module's fields into those that hold arrays and those that are static.

The sorting is done once, when the module is built, and every tree made from it shares the result.
So `tree.map` may put anything at all in place of the arrays without changing the structure.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from funcgrad import tree
from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.errors import explain
from funcgrad.errors import MutationError
from funcgrad.nn.tensors import is_foreign_weight

Test = Callable[[Any], bool]


class Mixture(NamedTuple):
    """A container with some static entries, such as the list `[layer, relu, layer]`."""

    structure: Any
    statics: tuple[tuple[int, Any, Any], ...]

    def hide(self, container: Any) -> Any:
        """The container with None for each static entry."""
        try:
            entries = self.structure.flatten_up_to(container)
        except ValueError:
            raise _changed_in_place() from None
        for place, _, value in self.statics:
            if entries[place] is not value:
                raise _changed_in_place()
            entries[place] = None
        return tree.unflatten(self.structure, entries)

    def restore(self, container: Any) -> Any:
        entries = self.structure.flatten_up_to(container)
        for place, _, value in self.statics:
            entries[place] = value
        return tree.unflatten(self.structure, entries)


class Layout:
    """Everything about a module but its arrays."""

    def __init__(self, fields: dict[str, Any], frozen: frozenset[str], is_module: Test) -> None:
        self.names = tuple(fields)
        self.statics: dict[str, Any] = {}
        self.mixtures: dict[str, Mixture] = {}
        for name, value in fields.items():
            entries, structure = tree.flatten(value, is_module)
            statics = tuple(
                (place, _typed(entry), entry)
                for place, entry in enumerate(entries)
                if not (is_module(entry) or _is_array(entry))
            )
            for _, _, entry in statics:
                _require_nothing_hidden(name, entry, is_module)
            if len(statics) == len(entries) and _is_immutable(value):
                self.statics[name] = value
            elif statics:
                self.mixtures[name] = Mixture(structure, statics)
        self.children = tuple(name for name in fields if name not in self.statics)
        self.frozen = frozen.intersection(self.children)
        typed = {name: _typed(value) for name, value in self.statics.items()}
        self._identity = (self.children, typed, self.mixtures, self.frozen)

    def split(self, fields: dict[str, Any]) -> list[Any]:
        """The values of the fields that are not static."""
        children = [fields[name] for name in self.children]
        for name, mixture in self.mixtures.items():
            children[self.children.index(name)] = mixture.hide(fields[name])
        return children

    def join(self, children: Sequence[Any]) -> dict[str, Any]:
        """All the fields, given what `split` returns."""
        fields = dict(zip(self.children, children, strict=True), **self.statics)
        for name, mixture in self.mixtures.items():
            fields[name] = mixture.restore(fields[name])
        return fields

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is Layout and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self.children)

    def __repr__(self) -> str:
        parts = [*self.children, *(f"{name}={value!r}" for name, value in self.statics.items())]
        return ", ".join(parts + [f"frozen {name}" for name in sorted(self.frozen)])


def _is_array(value: Any) -> bool:
    is_ours = isinstance(value, TracedArray | np.ndarray | np.number | np.bool_)
    return is_ours or is_foreign_weight(value)


def _is_immutable(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    return value is None or tree.flatten(value)[1].is_leaf()


def _typed(value: Any) -> Any:
    """A form in which `1`, `1.0` and `True` differ, as do `0.0` and `-0.0`."""
    if type(value) is float:
        return float, value.hex()
    return type(value), tuple(map(_typed, value)) if isinstance(value, tuple) else value


def _require_nothing_hidden(name: str, value: Any, is_module: Test) -> None:
    """Parameters inside a static value would never be trained, and pass for their gradient."""
    if _is_record(value) and _holds_parameters(value):
        problem = f"keeps arrays in a {type(value).__name__} in the field `{name}`, hiding them"
        fix = "Use a Module, a dict, or a class registered with funcgrad.tree.register_dataclass."
        raise TypeError(explain(problem, fix))
    inside = [getattr(value, "__self__", None), getattr(value, "__wrapped__", None)]
    if isinstance(value, functools.partial):
        inside += [value.func, *value.args, *value.keywords.values()]
    for part in inside:
        if is_module(part) and tree.leaves(part):
            problem = f"wraps a {type(part).__name__} in the field `{name}`, hiding its parameters"
            fix = "Store the module itself, and wrap it (with vmap, partial, ...) in __call__."
            raise TypeError(explain(problem, fix))
        if callable(part) and not is_module(part):
            _require_nothing_hidden(name, part, is_module)


def _is_record(value: Any) -> bool:
    return isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value))


def _holds_parameters(record: Any) -> bool:
    return any(
        (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "fc") or is_foreign_weight(leaf)
        for leaf in tree.leaves(getattr(record, "__dict__", None))
    )


def _changed_in_place() -> Exception:
    problem = "uses a module whose list or dict was changed after the module was built"
    return MutationError(explain(problem, "Make a new one with module.replace(field=value)."))
