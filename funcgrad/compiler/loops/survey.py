"""What fusion needs to know of each variable beforehand, and which axes are written out in full."""

from __future__ import annotations

import collections
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from funcgrad.compiler.loops.expressions import cycles, in_order, node
from funcgrad.compiler.loops.formulas import FORMULAS, has_formula, is_native
from funcgrad.core.ir import Atom, Equation, Program, Shape, Var
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.kinds import MOVES, REDUCTIONS, RUNNING, VIEWS

SHORT, SHORT_IF_RAGGED, UNROLLED_ELEMENTS = 4, 16, 32
_COSTLY, _MOST_FETCHED, _LONG_PROGRAM = 8, 16, 1000
_STRUCTURAL = MOVES | REDUCTIONS | RUNNING


class Facts(NamedTuple):
    work: float
    """Of computing a vector of its elements from what is likely to be stored, if that is cached."""
    ancestry: int
    """A hashed set of the large arrays that it is computed from."""
    ragged: int
    """A bit for each length of axis that was built or used piecemeal on the way to it."""
    fetched: frozenset[Var] = frozenset()
    """What that reads, and is too large for the nearest cache. Only the first read has to wait."""

    @property
    def cost(self) -> float:
        return self.work + sum(map(traffic, self.fetched)) - len(self.fetched)


def _fetched(x: Atom) -> frozenset[Var]:
    return frozenset([x] if traffic(x) > 1 else ())


def traffic(var: Atom) -> float:
    """The cost of moving a vector of `var`, by the level of cache in which it fits."""
    size = var.size * var.dtype.itemsize
    return 1 if size <= 1 << 15 else 2 if size <= 1 << 18 else 4 if size <= 1 << 21 else 8


@functools.lru_cache(1024)
def _unrolled_axes(shape: Shape, ragged: int) -> frozenset[int]:
    last_long = max((axis for axis, size in enumerate(shape) if size > SHORT_IF_RAGGED), default=-1)
    pieced = {
        axis for axis, size in enumerate(shape) if size <= SHORT_IF_RAGGED and ragged >> size & 1
    }
    short = {a for a, size in enumerate(shape) if size <= SHORT and (a > last_long or a in pieced)}
    chosen = {axis for axis, size in enumerate(shape) if size == 1}
    if math.prod(shape[axis] for axis in short | pieced) <= UNROLLED_ELEMENTS:
        return frozenset(chosen | short | pieced)
    for axis in sorted(short, reverse=True):
        if shape[axis] * math.prod(shape[other] for other in chosen) <= UNROLLED_ELEMENTS:
            chosen.add(axis)
    return frozenset(chosen)


def is_fusible(equation: Equation) -> bool:
    """Whether a kernel can compute it."""
    has_kernel = equation.primitive in _STRUCTURAL or has_formula(equation)
    return has_kernel and all(is_native(x.dtype) for x in (*equation.inputs, *equation.outputs))


def _cut_axes(equation: Equation) -> list[int]:
    """The lengths of the axes that the equation treats piecemeal."""
    name, params = equation.primitive.name, equation.params
    if name == "update":
        pairs = zip(params["key"], equation.inputs[0].shape, strict=True)
        return [size for entry, size in pairs if range(size)[entry] != range(size)]
    if name == "concatenate" or equation.primitive in RUNNING:
        return [equation.outputs[0].shape[params["axis"]]]
    return []


@functools.cache
def _formula_cycles(name: str, dtypes: tuple[np.dtype[Any], ...]) -> int:
    arguments = [node("argument", dtype, (), n) for n, dtype in enumerate(dtypes)]
    return sum(map(cycles, in_order([FORMULAS[name](*arguments)])))


class Survey:
    def __init__(self, program: Program) -> None:
        self.producers = {var: each for each in program.equations for var in each.outputs}
        self._is_long = len(program) > _LONG_PROGRAM
        self.pointwise: set[Var] = set()
        """The variables of which any one element can be computed on its own."""
        self.flat: set[Var] = set(program.inputs)
        """Those that are in C order, or follow from such element by element with no broadcast."""
        self._facts: dict[Var, Facts] = {}
        self._uses = collections.Counter(
            x for each in program.equations for x in each.inputs if type(x) is Var
        )
        self.fusible = {id(each) for each in program.equations if is_fusible(each)}
        for equation in program.equations:
            if id(equation) in self.fusible and self._is_pointwise(equation):
                self.pointwise.add(equation.outputs[0])
                self._facts[equation.outputs[0]] = self._derive(equation)
            if id(equation) not in self.fusible or self._keeps_flat(equation):
                self.flat.update(equation.outputs)

    def _keeps_flat(self, equation: Equation) -> bool:
        primitive, inputs, (out,), *_ = equation
        return (isinstance(primitive, Elementwise) or primitive.name == "reshape") and all(
            x.size == 1 or (x.size == out.size and (type(x) is not Var or x in self.flat))
            for x in inputs
        )

    def facts(self, atom: Atom) -> Facts:
        if type(atom) is not Var:
            return Facts(bool(atom.shape), 0, 0)
        if atom not in self._facts:
            self._facts[atom] = Facts(1, self._new_bit(), 0, _fetched(atom))
        return self._facts[atom]

    def unrolled_axes(self, shape: Shape, ragged: int) -> frozenset[int]:
        """The axes that get a copy of the code for each index, so that a long one can vectorise.

        With no long axis that only saves the loops, and a long program gains nothing by it: its
        steps then share no code, and each instruction has to be compiled and fetched for one use.
        """
        if self._is_long and math.prod(shape) > SHORT and max(shape) <= SHORT_IF_RAGGED:
            return frozenset(axis for axis, size in enumerate(shape) if size == 1)
        return _unrolled_axes(shape, ragged)

    def _new_bit(self) -> int:
        return 1 << len(self._facts) % 2048

    def _is_pointwise(self, equation: Equation) -> bool:
        name, x = equation.primitive.name, equation.inputs[0]
        cuts = _cut_axes(equation)
        if equation.primitive in REDUCTIONS:
            axes = equation.params["axes"]
            short = {axis for axis in axes if x.shape[axis] <= SHORT}
            written_out = short | self.unrolled_axes(x.shape, self.facts(x).ragged)
            return (
                written_out >= set(axes) and math.prod(x.shape[a] for a in axes) <= SHORT_IF_RAGGED
            )
        if equation.primitive in RUNNING:
            return cuts[0] <= SHORT
        if name == "concatenate":
            return len(equation.inputs) <= SHORT or cuts[0] <= SHORT_IF_RAGGED
        if name == "update":
            spans = [
                range(n)[entry] for entry, n in zip(equation.params["key"], x.shape, strict=True)
            ]
            if any(type(span) is range and len(span) > 1 and abs(span.step) > 1 for span in spans):
                return False
            return math.prod(cuts) <= SHORT_IF_RAGGED or 4 * equation.inputs[1].size >= x.size
        return name != "scatter"

    def _own_cost(self, equation: Equation) -> int:
        name = equation.primitive.name
        if name in FORMULAS and not equation.params:
            return _formula_cycles(name, tuple(x.dtype for x in equation.inputs))
        return 0 if equation.primitive in VIEWS else 6 if name == "gather" else 1

    def _derive(self, equation: Equation) -> Facts:
        name, out = equation.primitive.name, equation.outputs[0]
        cost: float = self._own_cost(equation)
        ancestry, ragged, cuts = self._new_bit(), 0, _cut_axes(equation)
        fetched: frozenset[Var] = frozenset()
        for x in equation.inputs:
            facts = self.facts(x)
            is_large = x.size * SHORT_IF_RAGGED >= out.size
            ancestry |= facts.ancestry if is_large else 0
            ragged |= facts.ragged
            is_shared_work = (
                type(x) is Var
                and x in self.pointwise
                and self._uses[x] > 1
                and self._own_cost(self.producers[x]) >= _COSTLY
            )
            if (not is_large or is_shared_work) and traffic(x) < facts.cost:
                facts = facts._replace(work=1, fetched=_fetched(x))
            cost += facts.work * (
                x.size / out.size
                if equation.primitive in REDUCTIONS or name == "concatenate"
                else 1
            )
            fewer, fetched = sorted([fetched, facts.fetched], key=len)
            if fewer and len(fetched) < _MOST_FETCHED:  # Or it would grow all along a chain.
                fetched |= fewer
        if equation.primitive in REDUCTIONS:
            cuts = [equation.inputs[0].shape[axis] for axis in equation.params["axes"]]
        for size in cuts:
            ragged |= 1 << size if size <= SHORT_IF_RAGGED else 0
        return Facts(min(cost, 1000), ancestry, ragged, fetched)
