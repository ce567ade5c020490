"""`make_graph` and `Graph`: one call of a function, with every value that it made."""

from __future__ import annotations

import collections
import difflib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from funcgrad.core import trees
from funcgrad.core.call_types import Parameters
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Atom, Program, Var, describe, inner_programs
from funcgrad.core.trees import Structure, Tree
from funcgrad.inspection import display
from funcgrad.inspection.arguments import Arguments, numeric_results, require_untraced
from funcgrad.inspection.graphs.dot import to_dot
from funcgrad.inspection.graphs.gradients import all_gradients
from funcgrad.inspection.graphs.nodes import Node, Nodes
from funcgrad.inspection.graphs.pickling import portable, require_whole
from funcgrad.inspection.graphs.summary import Summary
from funcgrad.inspection.naming import label_primitive
from funcgrad.inspection.recorder import Recording, recording_of
from funcgrad.transforms.boundary.values import named_after
from funcgrad.transforms.derivatives.arguments import matching
from funcgrad.transforms.grad_mode import with_grad


class Graph:
    """The operations of one call, with their values. It cannot be changed, and draws itself."""

    __slots__ = ("_labels", "_nodes", "_ordered", "_recording", "_structure")

    def __init__(
        self,
        recording: Recording,
        structure: Structure,
        gradients: Mapping[Var, Array] | None = None,
    ) -> None:
        self._recording, self._structure = recording, structure
        self._labels = _numbered(recording.labels)
        self._nodes = Nodes(recording.program, recording.values, self._labels.items(), gradients)
        self._ordered = tuple(self._nodes.all)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """In topological order, inputs first."""
        return self._ordered

    @property
    def inputs(self) -> tuple[Node, ...]:
        """The leaves of the arguments that are data."""
        return tuple(self._nodes.inputs)

    @property
    def outputs(self) -> tuple[Node, ...]:
        """The leaves of the result."""
        return tuple(self._nodes.outputs)

    def backward(self, seed: Tree = None) -> Graph:
        """This graph with a `grad` at every node that needs one. `seed` is the cotangent of the
        result, and may be left out if that is a real scalar."""
        require_untraced("backward")
        require_whole(self._recording.program.equations)
        outs = self.outputs
        if seed is None:
            if len(outs) != 1 or outs[0].shape or outs[0].dtype.kind == "c":
                found = ", ".join(map(describe, outs)) or "empty"
                problem = (
                    f"calls backward with no seed, but the result ({found}) is not a real scalar"
                )
                fix = "Pass a seed with the result's structure and shapes, or return its sum."
                raise StructureError(explain(problem, fix))
            seed = trees.unflatten(self._structure, [1.0])
        seeds = matching(seed, self._structure, outs, "seed", "result")
        return Graph(self._recording, self._structure, all_gradients(self._recording, seeds))

    def summary(self) -> Summary:
        """Counts of operations and bytes, and after `backward`, the sizes of the gradients."""
        return Summary(self.nodes, self.outputs)

    def to_dot(self, *, expand: bool | str | Collection[str] = False) -> str:
        """The picture in Graphviz's language. `expand` is as for `to_svg`."""
        return to_dot(self._nodes, expand)

    def to_svg(self, *, expand: bool | str | Collection[str] = False) -> str:
        """The picture. It needs pygraphviz, which is the extra `graphs`.

        A library function such as `relu` is one box, unless `expand` is True or holds its name.
        """
        return display.to_svg(self.to_dot(expand=expand))

    def __reduce__(self) -> tuple[Any, ...]:
        recording = self._recording._replace(program=portable(self._recording.program))
        gradients = {var: x.grad for var, x in self._nodes.of.items() if x.grad is not None}
        return Graph, (recording, self._structure, gradients)

    def __getitem__(self, label: str) -> Node:
        """The node that `funcgrad.name` labelled, or the input of that name."""
        if label not in self._labels:
            raise LabelError(explain(f"looks for the label {label!r}", self._advice(label)))
        return self._nodes.labelled(self._labels[label])

    def _advice(self, label: Any) -> str:
        if not isinstance(label, str):
            return "Labels are strings. For a node by its id, write graph.nodes[id]."
        if f"{label}#0" in self._labels:
            return (
                f"Several values have it. They are numbered in order: '{label}#0', '{label}#1', ..."
            )
        if label in _inner_labels(self._recording.program):
            return "It is inside a loop or a branch, which is one node. Return it, and name that."
        close = difflib.get_close_matches(label, self._labels, 8, 0)
        return f"No value has it. The nearest labels are {', '.join(map(repr, close)) or 'none'}."

    def __contains__(self, label: object) -> bool:
        return label in self._labels

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return display.node_text(self.nodes)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return display.bundle(self._nodes, repr(self))


class LabelError(KeyError):
    __str__ = Exception.__str__  # KeyError would print the message as one escaped string.


def _numbered(labels: Sequence[tuple[str, Atom]]) -> dict[str, Atom]:
    groups: dict[str, dict[int, Atom]] = collections.defaultdict(dict)
    for label, atom in labels:
        groups[label][id(atom)] = atom
    return {
        f"{label}#{n}" if len(group) > 1 else label: atom
        for label, group in groups.items()
        for n, atom in enumerate(group.values())
    }


def _inner_labels(program: Program) -> Iterator[str]:
    for equation in program.equations:
        if equation.primitive is label_primitive:
            yield equation.params["label"]
        for inner in inner_programs(equation.params):
            yield from _inner_labels(inner)


def make_graph(f: Callable[Parameters, Any]) -> Callable[Parameters, Graph]:
    """`make_graph(f)(*args)` runs `f` and returns the `Graph` of what it computed.

    Python's `if` and `while` work, as under `grad`, and jitted functions are opened up.

    Args:
        f: The function to run.

    Examples:
        >>> graph = fg.make_graph(lambda x: np.sin(x) * x)(0.0)
        >>> [node.op for node in graph.nodes[1:]]
        ['sin', 'multiply']
    """

    @named_after(f, "make_graph")
    def graph(*args: Any, **kwargs: Any) -> Graph:
        require_untraced("make_graph")
        arguments, structures = Arguments(f, args, kwargs), []

        def flat(*values: Array) -> list[Array]:
            outs, _, structure = numeric_results(with_grad(arguments.call, values))
            structures.append(structure)
            return outs

        recording = recording_of(flat, arguments.values, "make_graph")
        given = {label for label, _ in recording.labels}
        pairs = zip(arguments.names, recording.program.inputs, strict=True)
        labels = [pair for pair in pairs if pair[0] not in given] + recording.labels
        return Graph(recording._replace(labels=labels), structures[-1])

    return graph
