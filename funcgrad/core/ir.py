"""The intermediate representation: a typed, immutable list of equations."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from funcgrad.core.sources import Source

if TYPE_CHECKING:
    from funcgrad.core.primitive import Primitive

Array: TypeAlias = Any
"""An ndarray, a NumPy scalar or a `Tracer`: anything immutable with a shape and a dtype."""

Atom: TypeAlias = Any
"""An operand of an equation: a `Var`, or a constant ndarray or NumPy scalar."""

Shape: TypeAlias = tuple[int, ...]
Params: TypeAlias = dict[str, Any]


class Var:
    """A variable of a program, compared by identity. It also serves as a bare type."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.shape = shape
        self.dtype = dtype

    @classmethod
    def like(cls, value: Array) -> Var:
        return cls(value.shape, value.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return describe(self)


class Equation(NamedTuple):
    primitive: Primitive
    inputs: tuple[Atom, ...]
    outputs: tuple[Var, ...]
    params: Params
    source: Source | None = None

    @property
    def has_effects(self) -> bool:
        return self.primitive.has_effects(self.params)


class Program:
    """A function from `inputs` to `outputs`. It refers to no variable of another program."""

    def __init__(
        self, inputs: Sequence[Var], equations: Sequence[Equation], outputs: Sequence[Atom]
    ) -> None:
        self.inputs = tuple(inputs)
        self.equations = tuple(equations)
        self.outputs = tuple(outputs)
        self.has_effects = any(equation.has_effects for equation in self.equations)

    def __len__(self) -> int:
        return len(self.equations)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        from funcgrad.core.printing import format_program

        return format_program(self)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        # By name, since the layer that draws lies above this one.
        return importlib.import_module("funcgrad.inspection.display").program_bundle(self)


def inner_programs(params: Params) -> Iterator[Program]:
    """The programs among an equation's parameters, such as a loop's body."""
    for value in params.values():
        if type(value) is Program:
            yield value
        elif type(value) is tuple and value and type(value[0]) is Program:
            yield from value


def describe(value: Array) -> str:
    """A short type, such as `f64[3,4]`."""
    dtype = value.dtype
    name = "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
    return f"{name}[{','.join(map(str, value.shape))}]"


def is_inexact(value: Array) -> bool:
    """Whether `value` is of a type that has derivatives."""
    return value.dtype.kind in "fc"
