"""Reverse mode of `(v * f(w)) @ v.T`, and the like, where eigenvalues or singular values are equal.

The rule of a decomposition divides by the gaps between its values. At a tie that is 0/0, and the
limit is how the vectors' cotangent changes as the values move apart. No cotangent shows that. So
the few steps that follow the decomposition are written down, and differentiated once more.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array, Params
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.arithmetic import add
from funcgrad.primitives.linalg.gaps import Splitting, Ties, splitting_direction

_MOST_STEPS = 64


class _Step(NamedTuple):
    primitive: Primitive
    values: Sequence[Array]
    nodes: Sequence[int]
    params: Params
    result: int


class _Dependence(NamedTuple):
    on_values: bool
    degree: int
    """In the vectors, counted up to 2."""
    is_closed: bool = False
    """The vectors have been summed against themselves and the values, and the basis is gone."""


class Sequel:
    """The steps that follow one decomposition, up to the exits where the rest of the function takes
    over. Each exit's cotangent is also sent to the decomposition, as that of an extra result."""

    def __init__(self, ties: Ties, outs: Sequence[Array], nodes: list[int]) -> None:
        self.ties, self.outs, self.nodes = ties, outs, list(nodes)
        self.results = nodes
        """The tape's own list of the decomposition's results, to which the exits are added."""
        self.steps: list[_Step] = []
        self.exits: dict[int, int] = {}
        self.enters_program = False
        """Something unfinished is handed to a loop, a branch or a call."""
        self.dependence = {
            node: _Dependence(n == ties.values, int(n != ties.values))
            for n, node in enumerate(nodes)
        }

    def is_open(self, node: int) -> bool:
        known = self.dependence.get(node)
        return known is not None and not known.is_closed and len(self.steps) < _MOST_STEPS

    def write(self, step: _Step) -> None:
        known = [self.dependence[node] for node in step.nodes if node in self.dependence]
        degrees, name = [x.degree for x in known], step.primitive.name
        degree = sum(degrees) if name in ("multiply", "contract") else max(degrees)
        degree = min(2 * degree if name in ("square", "power") else degree, 2)
        on_values = any(x.on_values for x in known)
        is_closed = on_values and degree == 2 and name in ("contract", "sum")
        self.dependence[step.result] = _Dependence(on_values, degree, is_closed)
        self.steps.append(step)

    def exit(self, node: int, tape: list[Any]) -> int:
        """The node that later steps read in place of `node`."""
        if node not in self.exits:
            kind, copy = tape[node][:2], len(tape)
            tape += (*kind, None), (*kind, (add, _to_both, (node, copy), {}, None, None))
            self.results.append(copy)
            self.exits[node] = copy + 1
        return self.exits[node]

    def splitting(self, cotangents: Sequence[Any], pull_back: Callable[..., Any]) -> Any:
        """The `Splitting`, given the exits' cotangents; None unless values can weigh vectors."""
        seeds = {node: g for node, g in zip(self.exits, cotangents, strict=True) if g is not None}
        used = [self.dependence[node] for node in seeds]
        is_mixed = any(x.on_values and x.degree for x in used)
        is_parted = any(x.on_values for x in used) and any(x.degree for x in used)
        if not (is_mixed or (is_parted and self.enters_program)):
            return None
        place, count = self.ties.values, len(self.outs)
        values, is_vector = self.outs[place], [n != place for n in range(count)]

        def at_exits(*outs: Array) -> list[Array]:
            known = dict(zip(self.nodes, outs, strict=True))
            for step in self.steps:
                operands: Any = map(known.get, step.nodes, step.values)
                known[step.result] = step.primitive(*operands, **step.params)
            return [known[node] for node in seeds]

        def of_values(*outs: Array) -> list[Array]:
            pullback = pull_back(at_exits, outs, [not flag for flag in is_vector])[1]
            found = pullback(list(seeds.values()))[place]
            return [np.zeros(values.shape, values.dtype) if found is None else found]

        wanted = [flag or self.enters_program for flag in is_vector]
        direction = np.broadcast_to(splitting_direction(values), values.shape)
        with np.errstate(all="ignore"):
            generic = pull_back(at_exits, self.outs, wanted)[1](list(map(_noise, seeds.values())))
            change = pull_back(of_values, self.outs, is_vector)[1]([direction.astype(values.dtype)])
        return Splitting(generic, change)


def _to_both(g: Array) -> list[Array]:
    return [g, g]


def _noise(like: Array) -> np.ndarray:
    real, imag = np.random.default_rng(like.size).normal(size=(2, *like.shape))
    return np.asarray(real + 1j * imag if like.dtype.kind == "c" else real, like.dtype)


class Sequels:
    """Those of one trace, by the nodes that they hold."""

    def __init__(self, tape: list[Any]) -> None:
        self._tape = tape
        self._owners: dict[int, Sequel] = {}

    def begin(self, ties: Ties, outs: Sequence[Array], nodes: list[int]) -> Sequel:
        sequel = Sequel(ties, outs, nodes)
        self._owners.update(dict.fromkeys(nodes, sequel))
        return sequel

    def continued_by(self, primitive: Primitive, nodes: Sequence[int]) -> Sequel | None:
        """The latest sequel to which a step on these nodes belongs."""
        owners = [(self._owners[node], node) for node in nodes if node in self._owners]
        found = [sequel for sequel, node in owners if sequel.is_open(node)]
        if primitive.multiple or primitive.holds_programs or primitive.effect:
            for sequel in found:
                sequel.enters_program |= primitive.holds_programs
            return None
        return max(found, key=lambda sequel: sequel.nodes, default=None)

    def routed(self, nodes: Sequence[int], within: Sequel | None = None) -> list[int]:
        """`nodes`, with exits for those that leave their sequel."""

        def route(node: int) -> int:
            owner = self._owners.get(node)
            stays = owner is None or (owner is within and owner.is_open(node))
            return node if stays else owner.exit(node, self._tape)  # type: ignore[union-attr]

        return list(map(route, nodes))

    def write(self, sequel: Sequel, *step: Any) -> None:
        sequel.write(written := _Step(*step))
        self._owners[written.result] = sequel
