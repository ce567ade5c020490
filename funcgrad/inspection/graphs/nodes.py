"""The nodes of a graph: one for each input, constant and result of an operation in a program."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Container, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from funcgrad.core.constants import read_only
from funcgrad.core.ir import Array, Atom, Equation, Program, Shape, Var, describe, is_inexact
from funcgrad.inspection.text import Location, location, operation_name
from funcgrad.primitives.checks import check_primitive


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One value, and how it was made."""

    id: int
    """Its place in `graph.nodes`. It is the same in every run that takes the same path."""
    op: str
    """The operation, or "input" or "constant"."""
    inputs: tuple[Node, ...]
    shape: Shape
    dtype: np.dtype[Any]
    value: Array
    needs_grad: bool
    """Whether a derivative can flow from it back to an input."""
    source: Location | None
    name: str | None
    """Its label from `funcgrad.name`, or for an input, the name of the parameter."""
    grad: Array | None
    """The derivative of the result by this value, once `backward` has run."""
    _equation: Equation | None = None

    def __repr__(self) -> str:
        label = f" {self.name!r}" if self.name else ""
        operands = f"({', '.join(f'#{x.id}' for x in self.inputs)})" if self.inputs else ""
        place = f" at {self.source}" if self.source else ""
        return f"<Node #{self.id}{label}: {describe(self)} = {self.op}{operands}{place}>"


def function_of(node: Node) -> str:
    """The user's function that made the node."""
    source = node._equation and node._equation.source
    return source.code.co_qualname.rpartition("<locals>.")[2] if source else ""


def is_derivative(node: Node) -> bool:
    source = node._equation and node._equation.source
    return bool(source and source.derivative)


def active_variables(program: Program) -> set[Var]:
    """Those through which a derivative can flow back to an input."""
    active = set(filter(is_inexact, program.inputs))
    for equation in program.equations:
        is_fed = any(type(x) is Var and x in active for x in equation.inputs)
        if is_fed and equation.primitive.is_differentiable:
            active.update(filter(is_inexact, equation.outputs))
    return active


def _without_checks(program: Program, named: Container[int]) -> list[Equation]:
    """The equations, less bounds checks and the comparisons that serve only those."""
    wanted = {id(x) for x in program.outputs}
    checked, kept = set[int](), []
    for equation in reversed(program.equations):
        outs = list(map(id, equation.outputs))
        is_hidden = equation.primitive is check_primitive or (
            any(x in checked for x in outs) and not any(x in wanted or x in named for x in outs)
        )
        (checked if is_hidden else wanted).update(map(id, equation.inputs))
        kept += [] if is_hidden else [equation]
    return kept[::-1]


def _contents(constant: Array) -> Hashable:
    return constant.shape, constant.dtype, constant.tobytes()


def _frozen(value: Array | None) -> Array | None:
    if not isinstance(value, np.ndarray):
        return value
    return read_only(value) if value.shape else value[()]


class Nodes:
    """Makes them in topological order. Without `values`, only constants have one."""

    def __init__(
        self,
        program: Program,
        values: Mapping[Var, Array] | None = None,
        labels: Collection[tuple[str, Atom]] = (),
        gradients: Mapping[Var, Array] | None = None,
    ) -> None:
        self._values, self._gradients = values or {}, gradients or {}
        self._names = {id(atom): label for label, atom in labels}
        self._active = active_variables(program)
        self._constants: dict[int, Node] = {}
        self.all: list[Node] = []
        self.of: dict[Var, Node] = {}
        self.inputs = [self._add(var, "input", (), None) for var in program.inputs]
        self._by_contents: dict[Hashable, Node | None] = {}
        for _, atom in labels:
            if type(atom) is not Var:
                node = self._constants[id(atom)] = self._add(atom, "constant", (), None)
                key = _contents(atom)
                self._by_contents[key] = None if key in self._by_contents else node
        for equation in _without_checks(program, self._names):
            operands = [self._operand(atom, equation) for atom in equation.inputs]
            op = operation_name(equation.primitive, equation.params)
            for var in equation.outputs:
                self._add(var, op, operands, equation)
        self.outputs = [self._operand(atom, None) for atom in program.outputs]

    def labelled(self, atom: Atom) -> Node:
        return self.of[atom] if type(atom) is Var else self._constants[id(atom)]

    def _operand(self, atom: Atom, user: Equation | None) -> Node:
        if type(atom) is Var:
            return self.of[atom]
        # Tracing copies constants, so a named array is known by its contents, if no other has them.
        if self._by_contents and atom.shape and (named := self._by_contents.get(_contents(atom))):
            return named
        # Each use of a number gets a node of its own, which keeps pictures untangled.
        if not atom.shape or id(atom) not in self._constants:
            self._constants[id(atom)] = self._add(atom, "constant", (), user)
        return self._constants[id(atom)]

    def _add(self, atom: Atom, op: str, inputs: Sequence[Node], equation: Equation | None) -> Node:
        var: Any = atom if type(atom) is Var else None
        node = Node(
            id=len(self.all),
            op=op,
            inputs=tuple(inputs),
            shape=atom.shape,
            dtype=atom.dtype,
            value=_frozen(atom if var is None else self._values.get(var)),
            needs_grad=var in self._active,
            source=location(equation and equation.source),
            name=self._names.get(id(atom))
            or (equation.params["label"] if op == "name" and equation else None),
            grad=_frozen(self._gradients.get(var)),
            _equation=equation,
        )
        self.all.append(node)
        self.of[var] = node
        return node
