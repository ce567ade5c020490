"""Decides what is stored and what is recomputed, and gathers the stores into kernels.

    b = exp(a); c = sum(b); d = b / c      ->      for i: b[i] = exp(a[i]); c += b[i]
                                                   for i: d[i] = b[i] / c

It walks the program backwards, so on reaching an equation it knows exactly which elements of the
result each kernel wants, and how often. Steps are collected last first.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from funcgrad.compiler.loops.carrying import carried_operands
from funcgrad.compiler.loops.elements import element, gathered, windowed
from funcgrad.compiler.loops.expressions import Node, select
from funcgrad.compiler.loops.formulas import COMBINERS, add, is_native
from funcgrad.compiler.loops.indices import (
    Index,
    Point,
    as_index,
    clamped,
    inside,
    load,
    loop,
    reference,
    shifted,
    size_of,
    terms,
)
from funcgrad.compiler.loops.literals import Literals, without_repeats
from funcgrad.compiler.loops.steps import Block, Kernel, Store, Takeover, Unfused
from funcgrad.compiler.loops.strides import strided_view, whole
from funcgrad.compiler.loops.survey import Survey, traffic
from funcgrad.compiler.passes.operations import ALIASING, gemm
from funcgrad.core.ir import Atom, Equation, Program, Shape, Var, inner_programs
from funcgrad.primitives import control
from funcgrad.primitives.kinds import REDUCTIONS, RUNNING, VIEWS

KERNEL_OPERATIONS = 1000
"""LLVM's time grows faster than a kernel's length, so longer ones are cut."""

_KERNEL_STORES = 48
"""It grows faster still with the number of stores."""

_KERNELS_SEARCHED = 12
_SMALL_CONSTANT = 512
_WORTH_VECTORISING, _WORTH_MERGING = 20, 256


def fuse(program: Program, literals: Literals) -> Block:
    planner = _Planner(program, literals)
    outputs = tuple(planner.in_memory(atom, -1) for atom in program.outputs)
    for equation in reversed(program.equations):
        planner.place(equation)
    steps = [step for step in reversed(planner.steps) if step is not None]
    return Block(program.inputs, steps, outputs, planner.aliases, planner.row_major)


class _KernelReader:
    def __init__(self, planner: _Planner, kernel: Kernel) -> None:
        self.planner, self.kernel = planner, kernel

    def at(self, operand: Atom, point: Point) -> Node:
        if type(operand) is not Var:
            return self.planner.literals.element(operand, point)
        wanted = reference(operand, point)
        self.planner.requests.setdefault(operand, {}).setdefault(self.kernel, {})[wanted] = None
        return wanted

    def made_from(self, operand: Atom, name: str) -> Sequence[Atom]:
        made = self.planner.survey.producers.get(operand) if type(operand) is Var else None
        return made.inputs if made is not None and made.primitive.name == name else ()

    def flat(self, operand: Atom, place: Index) -> Node:
        return load(self.planner.in_memory(operand, self.kernel.position), place)


def _points(shape: Shape, unrolled: frozenset[int]) -> list[Point]:
    counters = itertools.count()
    choices = [
        range(size) if axis in unrolled else [as_index(loop(next(counters), size))]
        for axis, size in enumerate(shape)
    ]
    return list(itertools.product(*choices))


def _loops(point: Point) -> tuple[Node, ...]:
    return tuple(atom for index in point for atom, _ in terms(index))


def _evaluations(kernel: Kernel, wanted: Node) -> int:
    """How often a kernel would compute an element, which it hoists out of the inner loops."""
    count = 1
    for counter in kernel.loops[: wanted.loops.bit_length()]:
        count *= size_of(counter)
    return count


def _is_spread(kernel: Kernel, wanted: Node) -> bool:
    """Whether an element varies with some of a kernel's loops and not with others. Whichever
    becomes the vector loop, it is then computed on one lane, or many times over."""
    return bool(wanted.loops) and any(not each.loops & wanted.loops for each in kernel.loops)


def _is_window(wanted: Node) -> bool:
    """Whether it runs along an axis from a computed start."""
    return any(
        {bool(atom.loops) for atom, _ in terms(index)} == {False, True} for index in wanted.data[1]
    )


class _Planner:
    def __init__(self, program: Program, literals: Literals) -> None:
        self.survey = Survey(program)
        self.literals = literals
        self.steps: list[Any] = []
        self.requests: dict[Var, dict[Kernel, dict[Node, None]]] = {}
        self.deadlines: dict[Var, int] = {}
        """The position of the first step that needs a variable whole and in C order."""
        self.overwritten: dict[Var, int] = {}
        self.aliases: dict[Var, Var] = {}
        self.row_major: set[Var] = set()

    def in_memory(self, atom: Atom, position: int) -> Var:
        if type(atom) is not Var:
            is_patterned = atom.size > _SMALL_CONSTANT and without_repeats(atom).size < atom.size
            if not is_patterned or not is_native(atom.dtype):
                return self.literals.stored(atom)
            array, atom = atom, Var.like(atom)
            for point, read in self._stage(array, position + 1):
                read.kernel.stores.append(Store(atom, point, read.at(array, point)))
        self.deadlines[atom] = max(position, self.deadlines.get(atom, -1))
        self.row_major.add(atom)
        return atom

    def place(self, equation: Equation) -> None:
        name = equation.primitive.name
        is_fusible = id(equation) in self.survey.fusible
        if equation.primitive in ALIASING or (name == "reshape" and not is_fusible):
            self._place_aliases(equation)
        elif not is_fusible:
            self._place_call(equation)
        elif (out := equation.outputs[0]) not in self.requests and out not in self.deadlines:
            return
        elif out in self.survey.pointwise:
            self._place_pointwise(equation)
        elif equation.primitive in REDUCTIONS:
            self._place_reduction(equation)
        elif equation.primitive in RUNNING:
            self._place_running_total(equation)
        elif name == "concatenate":
            self._place_parts(equation)
        else:
            self._place_in_place(equation)

    def _first_need(self, var: Var) -> int:
        kernels = self.requests.get(var, ())
        return max([self.deadlines.get(var, -1), *(kernel.position for kernel in kernels)])

    def _new_kernel(self, loops: tuple[Node, ...], sealed: bool = False) -> Kernel:
        self.steps.append(kernel := Kernel(loops, len(self.steps), sealed=sealed))
        return kernel

    def _kernel_for(self, loops: tuple[Node, ...], floor: int, ancestry: int) -> Kernel:
        """One that runs early enough and already reads some of the same data, or else a new one."""
        floor = max(floor, 0)
        nearby = (
            self.steps[floor : floor + _KERNELS_SEARCHED]
            + self.steps[max(floor, len(self.steps) - 2) :]
        )
        fitting = [
            step
            for step in nearby
            if type(step) is Kernel
            and step.loops == loops
            and not step.sealed
            and step.size < KERNEL_OPERATIONS
            and len(step.stores) < _KERNEL_STORES
            and (step.ancestry & ancestry or not loops)
        ]
        shared = [(step.ancestry & ancestry).bit_count() for step in fitting]
        kernel = fitting[shared.index(max(shared))] if fitting else self._new_kernel(loops)
        kernel.ancestry |= ancestry
        return kernel

    def _cover(self, x: Atom, is_flat: bool) -> list[Point]:
        """From C order to C order, the loops merge into one that is long whatever the last axis."""
        if is_flat and x.size > _WORTH_MERGING:
            return _points(x.shape, frozenset(a for a, size in enumerate(x.shape) if size == 1))
        return _points(x.shape, self.survey.unrolled_axes(x.shape, self.survey.facts(x).ragged))

    def _stage(
        self, over: Atom, floor: int, is_flat: bool = False
    ) -> Iterator[tuple[Point, _KernelReader]]:
        """The points that cover `over`, in a kernel that runs before position `floor - 1`."""
        points = self._cover(over, is_flat)
        kernel = self._kernel_for(_loops(points[0]), floor, self.survey.facts(over).ancestry)
        kernel.size += len(points)
        return zip(points, itertools.repeat(_KernelReader(self, kernel)))

    def _define(self, equation: Equation, wanted: Collection[Node], read: _KernelReader) -> None:
        for each in wanted:
            read.kernel.definitions[each] = element(equation, each.data[1], read)
        read.kernel.size += len(wanted) * (equation.primitive not in VIEWS)

    def _place_pointwise(self, equation: Equation) -> None:
        name, out = equation.primitive.name, equation.outputs[0]
        requests = self.requests.get(out, {})
        floor = self._before_overwrite(equation)
        if floor < 0 and (
            equation.primitive in VIEWS
            or not (out in self.deadlines or self._is_worth_storing(out))
        ):
            for kernel, wanted in self.requests.pop(out, {}).items():
                self._define(equation, wanted, _KernelReader(self, kernel))
            if out not in self.deadlines:
                return
            requests = {}
            if name == "reshape":
                self.aliases[out] = self.in_memory(equation.inputs[0], self.deadlines[out])
                return
        floor = max(floor, self.deadlines.get(out, -1)) + 1
        is_flat = out in self.survey.flat and out in self.deadlines
        if requests:
            first = max(requests, key=lambda kernel: kernel.position)
            can_share = {each.data[1] for each in requests[first]} <= set(self._cover(out, is_flat))
            floor = max(floor, first.position + (not can_share))
        for point, read in self._stage(out, floor, is_flat):
            self._define(equation, [wanted_here := reference(out, point)], read)
            read.kernel.stores.append(Store(out, point, wanted_here))

    def _before_overwrite(self, equation: Equation) -> int:
        """A small read that has drifted past an update in place would force the update to copy.
        Returns the position that it must be stored before, or -1."""
        x, out = equation.inputs[0], equation.outputs[0]
        position = self.overwritten.get(x, -1) if type(x) is Var and out.size < x.size else -1
        needs = [kernel.position for kernel in self.requests.get(out, ())]
        needs += [self.deadlines[out]] if out in self.deadlines else []
        return position if min(needs) < position else -1

    def _is_worth_storing(self, var: Var) -> bool:
        requests = self.requests[var]
        if any(kernel.size > KERNEL_OPERATIONS for kernel in requests):
            return True
        if self.survey.producers[var].primitive.name in ("concatenate", "update") and any(
            _is_window(each) and 4 * _evaluations(kernel, each) >= var.size
            for kernel in requests
            for each in requests[kernel]
        ):
            return True  # Where its parts meet would not be known, so each lane would have to ask.
        cost = self.survey.facts(var).cost
        if cost > _WORTH_VECTORISING and any(
            _is_spread(kernel, each) for kernel in requests for each in requests[kernel]
        ):
            return True
        count = sum(_evaluations(kernel, each) for kernel in requests for each in requests[kernel])
        repeats = count / var.size
        return (repeats - 1) * cost > (repeats + 1) * traffic(var)

    def _place_reduction(self, equation: Equation) -> None:
        (x,), (out,), combine = (
            equation.inputs,
            equation.outputs,
            COMBINERS[equation.primitive.name],
        )
        parts: dict[Point, list[Node]] = {}
        for point, read in self._stage(x, self._first_need(out) + 1):
            kept = tuple(i for axis, i in enumerate(point) if axis not in equation.params["axes"])
            parts.setdefault(kept, []).append(read.at(x, point))
        for kept, values in parts.items():
            read.kernel.stores.append(Store(out, kept, functools.reduce(combine, values), combine))

    def _place_running_total(self, equation: Equation) -> None:
        (x,), (out,), axis = equation.inputs, equation.outputs, equation.params["axis"]
        points = _points(x.shape, self.survey.unrolled_axes(x.shape, 0) - {axis})
        read = _KernelReader(self, self._new_kernel(_loops(points[0]), sealed=True))
        kernel, combine = read.kernel, COMBINERS[equation.primitive.name]
        kernel.ordered = _loops(points[0][axis : axis + 1])
        self.row_major.add(out)
        if kernel.ordered == kernel.loops[-1:]:
            if self.survey.facts(x).cost > _WORTH_VECTORISING:
                self.in_memory(x, kernel.position)
            kernel.stores += [Store(out, p, read.at(x, p), combine, running=True) for p in points]
            return
        for point in points:
            back, value, size = shifted(point[axis], -1), read.at(x, point), x.shape[axis]
            before = reference(out, (*point[:axis], clamped(back, size), *point[axis + 1 :]))
            kernel.stores.append(
                Store(out, point, select(inside(back, size), combine(before, value), value))
            )

    def _place_parts(self, equation: Equation) -> None:
        out, axis, start = equation.outputs[0], equation.params["axis"], 0
        self.row_major.add(out)
        floor = self._first_need(out) + 1
        for part in equation.inputs:
            for point, read in self._stage(part, max(floor, len(self.steps) - 2)):
                moved = (*point[:axis], shifted(point[axis], start), *point[axis + 1 :])
                read.kernel.stores.append(Store(out, moved, read.at(part, point)))
            start += part.shape[axis]

    def _place_in_place(self, equation: Equation) -> None:
        """An update or a scatter, as stores into the operand's own memory if that is free."""
        x, new, *indices = equation.inputs
        out, rank = equation.outputs[0], new.ndim - x.ndim + len(indices) if indices else 0
        unrolled = self.survey.unrolled_axes(new.shape, self.survey.facts(new).ragged)
        if not unrolled >= set(range(rank)):  # Writes to one place have to stay in their order.
            unrolled -= {axis for axis in range(rank) if new.shape[axis] > 1}
        points = _points(new.shape, unrolled)
        read = _KernelReader(self, self._new_kernel(_loops(points[0]), sealed=True))
        for point in points:
            if indices:
                place = gathered(read, point, x.shape, indices)
            else:
                place = windowed(point, x.shape, equation.params["key"])
            combine = add if equation.params["add"] else None
            read.kernel.stores.append(Store(out, place, read.at(new, point), combine, fresh=False))
        moving = [[atom for atom, _ in terms(index) if atom.loops] for index in place]
        distinct = {atoms[0] for atoms in moving if len(atoms) == 1}
        read.kernel.ordered = tuple(each for each in read.kernel.loops if each not in distinct)
        self._take_over([x], [out])

    def _take_over(self, sources: Sequence[Atom], targets: Sequence[Var]) -> None:
        for source, target in zip(sources, targets, strict=True):
            self.steps.append(None)
            position = len(self.steps) - 1
            self.steps[position] = Takeover(stored := self.in_memory(source, position), target)
            self.overwritten[stored] = position
            self.row_major.add(target)

    def _place_aliases(self, equation: Equation) -> None:
        if equation.primitive is control.barrier:
            self.steps.append(None)
        for x, out in zip(equation.inputs, equation.outputs, strict=True):
            is_barrier = equation.primitive is control.barrier
            position = len(self.steps) - 1 if is_barrier else self._first_need(out)
            self.aliases[out] = self.in_memory(x, position)

    def _place_call(self, equation: Equation) -> None:
        primitive, inputs, params = equation.primitive, equation.inputs, equation.params
        carried = {
            operand: equation.outputs[n] for n, operand in carried_operands(equation).items()
        }
        self.steps.append(None)
        position, operands = len(self.steps) - 1, []
        for place, x in enumerate(inputs):
            if place in carried:
                operands.append(whole(carried[place]))
            elif primitive is gemm and type(x) is Var:
                operands.append(strided_view(x, self.survey.producers))
                self.in_memory(operands[-1].buffer, position)
            else:
                operands.append(whole(self.in_memory(x, position)))
        is_control = primitive in control.FLOW
        programs = [params["test"], params["body"]] if "test" in params else inner_programs(params)
        blocks = tuple(fuse(inner, self.literals) for inner in programs) if is_control else ()
        self.steps[position] = Unfused(equation, tuple(operands), blocks)
        self.row_major.update(equation.outputs)
        self._take_over([inputs[place] for place in carried], list(carried.values()))
