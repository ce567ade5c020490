"""`name`: a label on a value, which graphs and printed programs show and compiled code drops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, wrap
from funcgrad.arrays.views import view_of
from funcgrad.core import trees
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.trace import current_trace, open_traces
from funcgrad.core.tracer import Tracer
from funcgrad.core.trees import Tree
from funcgrad.primitives.control import wrapper

label_primitive = wrapper("name")


@runtime_checkable
class KeepsLabels(Protocol):
    """A trace that also wants the labels of constants, which no equation carries."""

    def label_constant(self, label: str, value: Any) -> None: ...


def _labelled(value: Array, label: str) -> Array:
    if not isinstance(value, Tracer):
        return value
    var = Var.like(value)
    return label_primitive(value, program=Program([var], [], [var]), label=label)[0]


def _batch(size: int, mapped: Sequence[bool], x: Array, program: Program, label: str) -> Any:
    return [_labelled(x, label)], mapped


label_primitive.batch = _batch
label_primitive.jvp = lambda tangents, out, x, **_: list(tangents)
label_primitive.vjp = lambda cotangents, needed, out, x, **_: cotangents
label_primitive.takes_masks = True


def _named(leaf: Any, label: str) -> Any:
    value = contents(leaf) if type(leaf) is TracedArray else leaf
    if isinstance(value, Tracer):
        return _named_array(leaf, label) if type(leaf) is TracedArray else leaf
    if isinstance(value, np.ndarray | np.generic | int | float | complex):
        for trace in open_traces():
            if isinstance(trace, KeepsLabels):
                trace.label_constant(label, value)
    return leaf


def _named_array(array: TracedArray, label: str) -> Any:
    value = _labelled(contents(array), label)
    if array.shape:
        named = view_of(array, value, lambda whole: whole)
        named._ordered = array._ordered
    elif getattr(array, "_boxed", False):
        return array  # It can be written to, and a view of a 0-d array cannot be made.
    else:
        named = wrap(value, array._weak)
    if type(named) is TracedArray:
        named._squared = array._squared
    return named


def name(x: Tree, label: str) -> Tree:
    """`x`, labelled so that `graph[label]` finds it. Leaves of a pytree get `label` and their path.

    It changes no value and no derivative, and costs nothing in compiled code.

    Args:
        x: An array or a pytree.
        label: The name that it has in graphs.

    Examples:
        >>> graph = fg.make_graph(lambda x: fg.name(2 * x, "double") ** 2)(3.0)
        >>> print(graph.backward()["double"].grad)
        12.0
    """
    if not isinstance(label, str):
        problem = f"gives name a {type(label).__name__} as the label"
        raise TypeError(explain(problem, 'Write name(x, "label").'))
    trace = current_trace.get()
    if trace is None or not trace.tracks_sources:
        return x
    leaves, structure = trees.flatten(x)
    return trees.unflatten(structure, list(map(_named, leaves, trees.paths(structure, label))))
