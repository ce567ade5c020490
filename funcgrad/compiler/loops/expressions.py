"""Expressions for one element. Equal expressions are the same object, so work is never repeated.

An expression does not know how many lanes it will be computed on, and gives the same bits on any.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.llvm.links import Link

BOOL, I32, I64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)

_interned: dict[Any, Node] = {}
_serials = itertools.count()
_CYCLES = {"div": 8, "sqrt": 12, "quotient": 40, "residue": 40, "extern": 250, "rare": 3,
           "const": 0, "loop": 0, "argument": 0, "bitcast": 0}  # fmt: skip


class Node:
    """`op` applied to `args`. Python's arithmetic, bit and order operators build nodes, and take
    Python numbers as constants of the other side's dtype. For equality there is `equals`."""

    __slots__ = ("args", "data", "dtype", "loops", "op", "serial")

    def __init__(self, op: str, dtype: np.dtype[Any], args: tuple[Node, ...], data: Any) -> None:
        self.op, self.dtype, self.args, self.data = op, dtype, args, data
        self.serial = next(_serials)
        loops = 1 << data[0] if op == "loop" else 0
        for arg in args:
            loops |= arg.loops
        self.loops: int = loops
        """A bit for each loop on which it depends."""

    def like(self, other: Any) -> Node:
        return other if type(other) is Node else constant(other, self.dtype)

    def __add__(self, other: Any) -> Node:
        return binary("add", self, self.like(other))

    def __sub__(self, other: Any) -> Node:
        return binary("sub", self, self.like(other))

    def __rsub__(self, other: Any) -> Node:
        return binary("sub", self.like(other), self)

    def __mul__(self, other: Any) -> Node:
        return binary("mul", self, self.like(other))

    def __truediv__(self, other: Any) -> Node:
        return binary("div", self, self.like(other))

    def __rtruediv__(self, other: Any) -> Node:
        return binary("div", self.like(other), self)

    def __and__(self, other: Any) -> Node:
        return binary("and", self, self.like(other))

    def __or__(self, other: Any) -> Node:
        return binary("or", self, self.like(other))

    def __xor__(self, other: Any) -> Node:
        return binary("xor", self, self.like(other))

    def __lshift__(self, other: Any) -> Node:
        return binary("shl", self, self.like(other))

    def __rshift__(self, other: Any) -> Node:
        return binary("shr", self, self.like(other))

    def __neg__(self) -> Node:
        return unary("neg", self) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Node:
        return self ^ constant(np.invert(self.dtype.type(0)), self.dtype)

    def __lt__(self, other: Any) -> Node:
        return node("lt", BOOL, (self, self.like(other)))

    def __le__(self, other: Any) -> Node:
        return node("le", BOOL, (self, self.like(other)))

    def __gt__(self, other: Any) -> Node:
        return self.like(other) < self

    def __ge__(self, other: Any) -> Node:
        return self.like(other) <= self

    def equals(self, other: Any) -> Node:
        return node("eq", BOOL, (self, self.like(other)))

    def differs(self, other: Any) -> Node:
        """True beside a NaN, as `!=` is."""
        return node("ne", BOOL, (self, self.like(other)))

    __radd__, __rmul__ = __add__, __mul__


def node(op: str, dtype: np.dtype[Any], args: tuple[Node, ...] = (), data: Any = None) -> Node:
    key = op, dtype, args, data
    if (found := _interned.get(key)) is None:
        found = _interned[key] = Node(op, dtype, args, data)
    return found


def forget_nodes() -> None:
    """Ends a compilation. One runs at a time, so the table of nodes needs no other owner."""
    _interned.clear()


def constant(value: Any, dtype: np.dtype[Any]) -> Node:
    is_exact = type(value) is int or type(value) is bool  # Unlike 0.0, which equals -0.0.
    return node("const", dtype, (), (_encoded if is_exact else _encoded.__wrapped__)(value, dtype))


@functools.lru_cache(1024)
def _encoded(value: Any, dtype: np.dtype[Any]) -> bytes:
    return dtype.type(value).tobytes()


def value_of(x: Node) -> Any:
    """A constant's value as a Python number; None for any other node."""
    return _decoded(x.data, x.dtype) if x.op == "const" else None


@functools.lru_cache(1024)
def _decoded(data: bytes, dtype: np.dtype[Any]) -> Any:
    return np.frombuffer(data, dtype).item()


def unary(op: str, x: Node) -> Node:
    """neg, or one of LLVM's intrinsics: sqrt, fabs, floor, ceil, trunc, rint."""
    return node(op, x.dtype, (x,))


def binary(op: str, x: Node, y: Node) -> Node:
    """Besides the operators: copysign; quotient and residue, which truncate as in C; and
    accumulate, an `add` that may drop a zero, and with it the sign of a zero result."""
    if x.op == "const" or y.op == "const":
        for known, other in ((value_of(x), y), (value_of(y), x)):
            if (op, known) in (("mul", 1), ("accumulate", 0), ("or", 0)):
                return other
            if op == "and" and x.dtype == BOOL and known is not None:
                return other if known else constant(False, BOOL)
    return node(op, x.dtype, (x, y))


def select(condition: Node, x: Any, y: Any) -> Node:
    x, y = (x, x.like(y)) if type(x) is Node else (y.like(x), y)
    if condition.op == "const" or x is y:
        return x if value_of(condition) else y
    return node("select", x.dtype, (condition, x, y))


def multiply_add(x: Node, y: Any, z: Any) -> Node:
    """x * y + z, rounded once where the processor can. Only for our own polynomials."""
    return node("fmuladd", x.dtype, (x, x.like(y), x.like(z)))


def convert(x: Node, dtype: np.dtype[Any]) -> Node:
    if x.dtype == dtype:
        return x
    return x.differs(0) if dtype == BOOL else node("convert", dtype, (x,))


def bitcast(x: Node, dtype: np.dtype[Any]) -> Node:
    return x if x.dtype == dtype else node("bitcast", dtype, (x,))


def extern(function: str | Link, *args: Node) -> Node:
    """A C function, by its name in libm or by a link, called once for each lane. Its result
    has the dtype of the first argument."""
    return node("extern", args[0].dtype, args, function)


def unless_rare(usual: Node, rare: Node, function: str | Link, *args: Node) -> Node:
    """`usual`, except in the lanes where `rare` holds, which take `extern(function, *args)`.
    The calls are skipped when there is no such lane."""
    return node("rare", usual.dtype, (usual, rare, *args), function)


def routine(formula: Callable[..., Node]) -> Callable[..., Node]:
    """Emits `formula` once as a function, which short kernels inline and long ones call."""

    @functools.wraps(formula)
    def call(*args: Node) -> Node:
        return node("call", args[0].dtype, args, formula)

    return call


def in_order(
    roots: Iterable[Node],
    known: Container[Node] = (),
    children: Callable[[Node], Sequence[Node]] = operator.attrgetter("args"),
) -> list[Node]:
    """The nodes that `roots` need and that are not `known`, each after its arguments."""
    order: dict[Node, None] = {}
    path: list[Any] = [None]
    unvisited = [iter(roots)]
    while True:
        for x in unvisited[-1]:
            if x not in order and x not in known:
                if below := children(x):
                    path.append(x)
                    unvisited.append(iter(below))
                    break
                order[x] = None
        else:
            if (x := path.pop()) is None:
                return list(order)
            order[x] = None
            unvisited.pop()


def cycles(x: Node) -> int:
    """Roughly how many issue slots the node itself takes, for one vector."""
    if x.op == "call":
        return _routine_cycles(x.data, tuple(arg.dtype for arg in x.args))
    return _CYCLES.get(x.op, 1)


@functools.cache
def _routine_cycles(formula: Callable[..., Node], dtypes: tuple[np.dtype[Any], ...]) -> int:
    arguments = [node("argument", dtype, (), n) for n, dtype in enumerate(dtypes)]
    return sum(map(cycles, in_order([formula(*arguments)])))
