"""What a program becomes before LLVM: a block of steps over variables that live in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from funcgrad.compiler.loops.expressions import I64, Node, in_order, node
from funcgrad.compiler.loops.formulas import Formula
from funcgrad.compiler.loops.indices import rebuild
from funcgrad.core.ir import Equation, Var

if TYPE_CHECKING:
    from funcgrad.compiler.loops.storage import Buffers


class Store(NamedTuple):
    """`target[place] = value`, or with `combine`, `target[place] = combine(total, value)`."""

    target: Var
    place: Any
    """A point in a kernel; in a nest, the node for an offset."""
    value: Node
    combine: Formula | None = None
    fresh: bool = True
    """The total starts from nothing, and not from what the target holds."""
    running: bool = False
    """The total runs along the innermost loop, and every step of it is stored."""


@dataclass(eq=False)
class Kernel:
    """Stores that share their loops, whose order is not yet chosen."""

    loops: tuple[Node, ...]
    position: int
    """Counted from the end of the block."""
    stores: list[Store] = field(default_factory=list)
    definitions: dict[Node, Node] = field(default_factory=dict)
    """The references that it computes. It loads the others."""
    ordered: tuple[Node, ...] = ()
    """Loops whose steps depend on each other."""
    ancestry: int = 0
    size: int = 0
    sealed: bool = False


class Nest(NamedTuple):
    """A scheduled kernel. Loops run from outer to inner, and the last on `width` lanes at once."""

    loops: tuple[Node, ...]
    stores: list[Store]
    width: int = 1
    chunks: int = 1
    """How many pieces a loop is cut into, for threads. Their number has no say in it."""
    divided: int = 0
    """Which loop that is."""
    cycles: int = 0
    reads: tuple[Var, ...] = ()
    variables: Mapping[Var, Var] = {}
    """Its reads and stores name stand-ins, which equal kernels share. These are its own."""


class Takeover(NamedTuple):
    """`target` starts out as `source`: in the same memory if that is done with, else as a copy."""

    source: Var
    target: Var


class Strided(NamedTuple):
    """A view of a variable's memory, in elements."""

    buffer: Var
    start: int
    strides: tuple[int, ...]


class Unfused(NamedTuple):
    """An equation that is not fused: a loop, a branch, a library's routine, or Python."""

    equation: Equation
    operands: tuple[Strided, ...]
    blocks: tuple[Block, ...] = ()


@dataclass
class Block:
    inputs: tuple[Var, ...]
    steps: list[Any]
    outputs: tuple[Var, ...]
    aliases: dict[Var, Var]
    """Variables that are another's memory under a new shape."""
    row_major: set[Var]
    """Variables that must be in C order. The layout of the others is for us to choose."""
    buffers: Buffers = field(init=False)
    """Set by `plan_memory`."""

    def root(self, var: Var) -> Var:
        while var in self.aliases:
            var = self.aliases[var]
        return var


def chunk_counter(count: int) -> Node:
    return node("chunk", I64, (), (count,))


def register_loops(loops: Sequence[Node], store: Store) -> int:
    """How many of the innermost loops a reduction runs through with its total in a register."""
    if store.running:
        return 1
    outer = [n + 1 for n, each in enumerate(loops) if each.loops & store.place.loops]
    return len(loops) - max(outer, default=0) if store.combine else 0


def rebuilt(stores: Sequence[Store], **how: Any) -> list[Store]:
    """`rebuild` for the places and the values of a nest's stores."""
    new = rebuild([x for store in stores for x in (store.place, store.value)], **how)
    return [
        s._replace(place=p, value=v) for s, p, v in zip(stores, new[::2], new[1::2], strict=True)
    ]


def nodes_of(stores: Sequence[Store]) -> list[Node]:
    return in_order(x for store in stores for x in (store.place, store.value))
