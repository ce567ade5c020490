"""The table of primitives that compile to a call of native code, and what their emitters see."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from funcgrad.compiler.llvm.builder import Function
from funcgrad.compiler.llvm.links import Link
from funcgrad.compiler.loops.steps import Strided
from funcgrad.core.ir import Equation, Program
from funcgrad.primitives.control import equations_within


class Site(Protocol):
    """The place in a compiled function at which one equation is being emitted."""

    f: Function
    equation: Equation
    operands: tuple[Strided, ...]
    inputs: list[str]
    """Pointers to the operands, which are in C order and must not be written to."""
    outputs: list[str]
    """Pointers to uninitialised memory for the results, in C order."""

    def scratch(self, size: int) -> str:
        """A pointer to `size` aligned bytes, for the use of this equation alone."""

    def evaluate_in_python(self) -> None:
        """Emits a call of the primitive's `evaluate`, which fills the results or raises. Put it
        under a test for failure, and errors are NumPy's own."""


def _operand_size(equation: Equation) -> int:
    return sum(x.size for x in equation.inputs)


class Routine(NamedTuple):
    emit: Callable[[Site], None]
    accepts: Callable[[Equation], bool] = lambda equation: True
    cycles: Callable[[Equation], int] = _operand_size
    """Its cost, to within a factor of ten, which says how often a loop looks for Ctrl-C."""
    kernels: Callable[[Equation], list[Link]] = lambda equation: []
    """What it will probably call that is compiled on first use."""


ROUTINES: dict[str, Routine] = {}
"""By the primitive's name."""


def kernels_of(program: Program) -> Iterator[Link]:
    for equation in equations_within(program):
        if (routine := ROUTINES.get(equation.primitive.name)) is not None:
            yield from routine.kernels(equation)
