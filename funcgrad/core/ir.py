"""The intermediate representation: a typed, immutable list of equations, and its text."""

from __future__ import annotations

import importlib
import itertools
import math
import string
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from funcgrad.core.sources import Source

if TYPE_CHECKING:
    from funcgrad.core.primitive import Primitive
    from funcgrad.core.tracer import Tracer

Value: TypeAlias = "np.ndarray | np.generic | Tracer"
"""An immutable array. The user's mutable `TracedArray` is not one, and mypy keeps them apart."""

Array: TypeAlias = Any
"""A `Value` or a bare type, unchecked: for rules and composites, which NumPy's stubs do not fit."""

Atom: TypeAlias = Any
"""An operand of an equation: a `Var`, or a constant ndarray or NumPy scalar."""

Shape: TypeAlias = tuple[int, ...]
Params: TypeAlias = dict[str, Any]


class Var:
    """A variable of a program, compared by identity. It also serves as a bare type."""

    __slots__ = ("dtype", "shape", "size")

    def __init__(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.shape = shape
        self.dtype = dtype
        self.size: int = math.prod(shape)

    @classmethod
    def like(cls, value: Array) -> Var:
        return cls(value.shape, value.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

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

    input_names: Sequence[str] = ()
    """What the user calls the first inputs, for showing the program."""

    volatile: frozenset[int] = frozenset()
    """For reverse mode of a body: the inputs that its backward pass cannot have."""
    is_outermost = is_segmented = False
    """Likewise: no loop is around its own, and its loop has already been cut into segments."""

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
        names = dict(zip(self.inputs, self.input_names, strict=False))
        fresh = (name for name in _short_names() if name not in self.input_names)
        return "\n".join(_lines(self, "program", names, fresh))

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


def format_parameter(value: Any) -> str:
    if isinstance(value, slice):
        parts = [value.start, value.stop] + [value.step] * (value.step not in (None, 1))
        return ":".join("" if part is None else str(part) for part in parts)
    if isinstance(value, tuple):
        return f"[{', '.join(map(format_parameter, value))}]"
    if isinstance(value, np.dtype):
        return value.name
    return getattr(value, "__name__", None) or repr(value)


def _short_names() -> Iterator[str]:
    for lap in itertools.count():
        yield from (letter + str(lap or "") for letter in string.ascii_lowercase)


def _lines(
    program: Program, title: str, names: dict[Var, str], fresh: Iterator[str]
) -> Iterator[str]:
    def define(var: Var) -> str:
        if var not in names:
            names[var] = next(fresh)
        return f"{names[var]}: {describe(var)}"

    def use(atom: Atom) -> str:
        if type(atom) is Var:
            return names[atom]
        return str(atom.tolist()) if atom.size <= 4 else f"<{describe(atom)}>"

    yield f"{title}({', '.join(map(define, program.inputs))}):"
    for equation in program.equations:
        arguments, bodies = list(map(use, equation.inputs)), []
        for key, value in equation.params.items():
            if inner := list(inner_programs({key: value})):
                bodies += [(key + (f"[{n}]" * (len(inner) > 1)), p) for n, p in enumerate(inner)]
            elif not callable(value) or hasattr(value, "__name__"):
                arguments.append(f"{key}={format_parameter(value)}")
        results = ", ".join(map(define, equation.outputs))
        call = f"{equation.primitive.name}({', '.join(arguments)})"
        yield f"  {results} = {call}" if results else f"  {call}"
        for key, body in bodies:
            yield from ("    " + line for line in _lines(body, key, names, fresh))
    yield f"  return {', '.join(map(use, program.outputs))}".rstrip()
