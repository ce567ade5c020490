"""LLVM's spelling of types and constants, and the instructions that rearrange or convert lanes."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Operand
from funcgrad.compiler.loops.expressions import BOOL


@functools.cache
def llvm_type(dtype: np.dtype[Any], width: int = 1) -> str:
    if dtype.kind == "f":
        scalar = "float" if dtype.itemsize == 4 else "double"
    else:
        scalar = "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"
    return scalar if width == 1 else f"<{width} x {scalar}>"


def mangled(dtype: np.dtype[Any], width: int) -> str:
    """How an intrinsic's name spells a type."""
    return f"v{width}" * (width > 1) + f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def literal(value: Any, dtype: np.dtype[Any], width: int = 1) -> str:
    text = "0x" + struct.pack(">d", value).hex() if dtype.kind == "f" else str(int(value))
    return text if width == 1 else f"splat ({llvm_type(dtype)} {text})"


def lane_list(lanes: Iterable[int], kind: str = "i32") -> str:
    items = [f"{kind} {lane}" for lane in lanes]
    return f"<{len(items)} x {kind}> <{', '.join(items)}>"


def splat(f: Function, value: Operand, dtype: np.dtype[Any], width: int) -> str:
    if width == 1:
        return str(value)
    kind = llvm_type(dtype, width)
    first = f.let(f"insertelement {kind} poison, {llvm_type(dtype)} {value}, i32 0")
    return f.let(f"shufflevector {kind} {first}, {kind} poison, <{width} x i32> zeroinitializer")


def resized(
    f: Function, value: str, dtype: np.dtype[Any], old: int, lanes: Sequence[int], fill: Any = 0
) -> str:
    """The chosen lanes of a value of `old` lanes. Lane number `old` stands for `fill`."""
    kind, width = llvm_type(dtype, old), len(lanes)
    if list(lanes) == list(range(old)):
        return value
    if old == 1:
        empty = f"{llvm_type(dtype, width)} {literal(fill, dtype, width)}"
        return f.let(f"insertelement {empty}, {kind} {value}, i32 0")
    if width == 1:
        return f.let(f"extractelement {kind} {value}, i32 {lanes[0]}")
    other = literal(fill, dtype, old)
    return f.let(f"shufflevector {kind} {value}, {kind} {other}, {lane_list(lanes)}")


def converted(f: Function, value: str, old: np.dtype[Any], new: np.dtype[Any], width: int) -> str:
    source, target = llvm_type(old, width), llvm_type(new, width)
    if source == target:
        return value
    is_wider = new.itemsize > old.itemsize or old == BOOL
    if old.kind == "f" and new.kind != "f":
        # As C compilers do it: through a signed integer that the processor converts to directly.
        through = np.dtype(np.int32 if new.itemsize < 4 or new == np.int32 else np.int64)
        kind = llvm_type(through, width)
        whole = f.let(f"freeze {kind} {f.let(f'fptosi {source} {value} to {kind}')}")
        if new != np.uint64:
            return converted(f, whole, through, new, width)
        large = f.let(f"freeze {kind} {f.let(f'fptoui {source} {value} to {kind}')}")
        is_large = f.let(f"fcmp ogt {source} {value}, zeroinitializer")
        return f.let(f"select {llvm_type(BOOL, width)} {is_large}, {kind} {large}, {kind} {whole}")
    if old.kind == "f":
        op = "fpext" if is_wider else "fptrunc"
    elif new.kind == "f":
        op = "sitofp" if old.kind == "i" else "uitofp"
    else:
        op = "trunc" if not is_wider else "sext" if old.kind == "i" else "zext"
    return f.let(f"{op} {source} {value} to {target}")
