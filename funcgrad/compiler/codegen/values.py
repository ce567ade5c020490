"""Emits expressions, on one lane or on a vector of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Module, Operand
from funcgrad.compiler.llvm.links import Link
from funcgrad.compiler.llvm.vectors import (
    converted,
    lane_list,
    literal,
    llvm_type,
    mangled,
    resized,
    splat,
)
from funcgrad.compiler.loops.expressions import BOOL, I64, Node, in_order, node, value_of
from funcgrad.compiler.loops.indices import Affine, Index, loop, size_of, start_of, terms
from funcgrad.core.ir import Var

_ARITHMETIC = {
    "add": ("fadd", "add", "add"), "accumulate": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"), "mul": ("fmul", "mul", "mul"), "div": ("fdiv", "", ""),
    "quotient": ("", "sdiv", "udiv"), "residue": ("", "srem", "urem"),
    "and": ("", "and", "and"), "or": ("", "or", "or"), "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"), "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"), "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"), "ne": ("fcmp une", "icmp ne", "icmp ne"),
}  # fmt: skip
_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}
_INTRINSICS = ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign", "fmuladd")
_U8 = np.dtype(np.uint8)


class Values:
    """The nodes that have been emitted at some point of a function.

    Those that depend on the loop `vector` have `width` lanes, of which the first `active` count.
    """

    def __init__(self, f: Function, pointer: Callable[[Var], str], inline: bool = True) -> None:
        self.f, self.pointer, self.inline = f, pointer, inline
        self.names: dict[Any, Any] = {}
        self.vector: Node | None = None
        self.width = self.active = 1
        self.first: Operand = 0

    def inside(self, counter: Node, first: Operand, width: int = 1, active: int = 1) -> Values:
        """For the body of a loop, whose values are not there to be used after it."""
        inner = Values(self.f, self.pointer, self.inline)
        inner.names = dict(self.names)
        if width == 1:
            inner.names[counter] = first
        else:
            inner.vector, inner.width, inner.active, inner.first = counter, width, active, first
        return inner

    def width_of(self, x: Node) -> int:
        return self.width if self.vector is not None and x.loops & self.vector.loops else 1

    def given(self, name: str, dtype: np.dtype[Any]) -> Node:
        """A node for a value, with all of this scope's lanes, that was emitted by other means."""
        self.names[x := node("argument", dtype, (self.vector,) if self.vector else (), name)] = name
        return x

    def get(self, x: Node, width: int | None = None) -> str:
        """Emits `x` if need be. With `width`, a value that is the same in every lane is spread."""
        width = width or self.width_of(x)
        if x.op == "const":
            return literal(value_of(x), x.dtype, width)
        if x not in self.names:
            self.emit([x])
        if self.width_of(x) == width:
            return str(self.names[x])
        if (x, width) not in self.names:
            self.names[x, width] = splat(self.f, self.names[x], x.dtype, width)
        return self.names[x, width]

    def emit(self, roots: Iterable[Node]) -> None:
        # An index's atoms are left to `_index`, since a vector load has no use for them as vectors.
        names, vector = self.names, self.vector

        def needed(x: Node) -> Sequence[Node]:
            return [arg for arg in x.args if arg is not vector] if vector in x.args else x.args

        for x in in_order(roots, names, needed):
            if x.op != "const" and x not in names:
                names[x] = self._instruction(x, self.width_of(x))

    def _typed(self, x: Node, width: int) -> str:
        return f"{llvm_type(x.dtype, width)} {self.get(x, width)}"

    def _instruction(self, x: Node, width: int) -> Operand:
        f, op, kind = self.f, x.op, llvm_type(x.dtype, width)
        if op in _ARITHMETIC:
            name = _ARITHMETIC[op][_COLUMN[x.args[0].dtype.kind]]
            return f.let(f"{name} {self._typed(x.args[0], width)}, {self.get(x.args[1], width)}")
        if op == "promised":
            return self.get(x.args[0], width)
        if op == "load":
            return self.read(*x.data)
        if op in ("loop", "index", "inside", "clamp", "wrap"):
            return self._index_instruction(x, width)
        if op == "extern":
            return self._lane_by_lane(x.data, x.args, width)
        if op == "rare":
            return self._patched(x, width)
        if op == "convert":
            return converted(f, self.get(x.args[0]), x.args[0].dtype, x.dtype, width)
        arguments = [self._typed(arg, width) for arg in x.args]
        if op in _INTRINSICS:
            return f.call(kind, f"llvm.{op}.{mangled(x.dtype, width)}", *arguments)
        if op == "call":
            callee = _routine(f.module, x.data, tuple(arg.dtype for arg in x.args), width)
            return f.call(kind, callee, *arguments, attributes="alwaysinline" * self.inline)
        if op == "bitcast":
            return f.let(f"bitcast {arguments[0]} to {kind}")
        return f.let(f"{'fneg' if op == 'neg' else op} {', '.join(arguments)}")

    def _index_instruction(self, x: Node, width: int) -> Operand:
        f, kind = self.f, llvm_type(I64, width)

        def limit(how: str, value: Operand, bound: int) -> str:
            name = f"llvm.{how}.{mangled(I64, width)}"
            return f.call(kind, name, f"{kind} {value}", f"{kind} {literal(bound, I64, width)}")

        if x.op == "loop":
            return f.let(
                f"add {lane_list(range(width), 'i64')}, {splat(f, self.first, I64, width)}"
            )
        if x.op == "wrap":
            (value,) = x.args
            return limit("umin", self.get(value + ((value >> 63) & size_of(x))), size_of(x) - 1)
        index = self._index(x.data if x.op == "index" else x.data[0], width)
        if x.op == "inside":
            return f.let(f"icmp ult {kind} {index}, {literal(x.data[1], I64, width)}")
        return index if x.op == "index" else limit("smax", limit("smin", index, size_of(x) - 1), 0)

    def _index(self, index: Index, width: int) -> Operand:
        f, kind = self.f, llvm_type(I64, width)
        total: Operand = start_of(index)
        for atom, weight in terms(index):
            if self.width_of(atom) == 1:
                total = f.add(total, f.multiply(self.get(atom), weight))
        total = splat(f, total, I64, width) if width > 1 else total
        for atom, weight in terms(index):
            if self.width_of(atom) > 1:
                term = f.let(f"mul {kind} {self.get(atom)}, {literal(weight, I64, width)}")
                total = f.let(f"add {kind} {total}, {term}")
        return total

    def _lane_pointers(self, buffer: Var, place: Index) -> tuple[int | None, Callable[[int], str]]:
        """The stride between lanes, None if it is irregular, and the pointer for each lane."""
        f, item = self.f, llvm_type(_U8 if buffer.dtype == BOOL else buffer.dtype)
        steady = tuple(term for term in terms(place) if self.width_of(term[0]) == 1)
        varying = tuple(term for term in terms(place) if term not in steady)
        is_regular = all(atom is self.vector for atom, _ in varying)
        stride = sum(weight for _, weight in varying) if is_regular else 0
        if (key := (buffer, steady, stride)) not in self.names:
            shift = f.add(self._index(Affine(0, steady), 1), f.multiply(self.first, stride))
            self.names[key] = f.offset(self.pointer(buffer), shift, item)
        base = self.names[key]
        if is_regular:
            return stride, lambda lane: f.offset(base, start_of(place) + lane * stride, item)
        offsets = str(self._index(Affine(start_of(place), varying), self.width))
        return None, lambda lane: f.offset(base, resized(f, offsets, I64, self.width, [lane]), item)

    def read(self, buffer: Var, place: Index) -> str:
        f, dtype = self.f, _U8 if buffer.dtype == BOOL else buffer.dtype
        stride, pointer = self._lane_pointers(buffer, place)
        width, active = (1, 1) if stride == 0 else (self.width, self.active)
        if stride in (0, 1, -1):
            lanes = list(range(active))[:: stride or 1]
            value = f.load(llvm_type(dtype, active), pointer(lanes[0]), dtype.itemsize)
            value = resized(f, value, dtype, active, lanes + [active] * (width - active))
        else:
            value = "zeroinitializer"
            for lane in range(active):
                item = f"{llvm_type(dtype)} {f.load(llvm_type(dtype), pointer(lane))}"
                value = f.let(
                    f"insertelement {llvm_type(dtype, width)} {value}, {item}, i32 {lane}"
                )
        if buffer.dtype == BOOL:
            return f.let(f"icmp ne {llvm_type(dtype, width)} {value}, zeroinitializer")
        return value

    def write(self, buffer: Var, place: Index, x: Node) -> None:
        f, dtype = self.f, _U8 if buffer.dtype == BOOL else buffer.dtype
        stride, pointer = self._lane_pointers(buffer, place)
        value = converted(f, self.get(x, self.width), x.dtype, dtype, self.width)
        lanes = list(range(self.active))
        for group in [lanes[::stride]] if stride in (1, -1) else [[lane] for lane in lanes]:
            part = resized(f, value, dtype, self.width, group)
            f.store(llvm_type(dtype, len(group)), part, pointer(group[0]), dtype.itemsize)

    def _lane_by_lane(self, function: str | Link, args: Sequence[Node], width: int) -> str:
        f, dtype, result = self.f, args[0].dtype, "zeroinitializer"
        for lane in range(min(width, self.active)):
            arguments = [
                f"{llvm_type(x.dtype)} "
                + resized(f, self.get(x), x.dtype, self.width_of(x), [lane % self.width_of(x)])
                for x in args
            ]
            value = f.call(llvm_type(dtype), function, *arguments, attributes="nobuiltin")
            if width == 1:
                return value
            item = f"{llvm_type(dtype)} {value}"
            result = f.let(f"insertelement {llvm_type(dtype, width)} {result}, {item}, i32 {lane}")
        return result

    def _patched(self, x: Node, width: int) -> str:
        f, kind = self.f, llvm_type(x.dtype, width)
        usual, rare = self._typed(x.args[0], width), self._typed(x.args[1], width)
        result = f.slot(kind, self.get(x.args[0], width), 64)
        anywhere = f.compare(f.let(f"bitcast {rare} to i{width}"), "ne", 0, f"i{width}")
        with f.when(anywhere, rarely=True):
            exact = self._lane_by_lane(x.data, x.args[2:], width)
            f.store(kind, f.let(f"select {rare}, {kind} {exact}, {usual}"), result, 8)
        return f.load(kind, result, 8)


def _routine(module: Module, formula: Any, dtypes: tuple[np.dtype[Any], ...], width: int) -> str:
    if (key := (formula, dtypes, width)) not in module.named:
        parameters = [f"{llvm_type(dtype, width)} %x{n}" for n, dtype in enumerate(dtypes)]
        f = Function(module, parameters, llvm_type(dtypes[0], width))
        values = Values(f, str).inside(loop(0, width), 0, width, width)
        result = formula(*[values.given(f"%x{n}", dtype) for n, dtype in enumerate(dtypes)])
        f.do(f"ret {f.returns} {values.get(result, width)}")
        module.named[key] = module.define(f)
    return module.named[key]
