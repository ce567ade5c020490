"""The passes of a fast Fourier transform, on a panel of as many signals as a vector has lanes.

A panel is a list of vectors, the real and the imaginary part of each point in turn. Each pass
reads one panel and fills another in natural order (Stockham), so no lane ever moves.
"""

from __future__ import annotations

import cmath
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Module, Operand
from funcgrad.compiler.llvm.machine import vector_bytes
from funcgrad.compiler.llvm.vectors import lane_list, literal, llvm_type, splat

Pair: TypeAlias = tuple[str, str]


class _Arithmetic:
    """On vectors, and on pairs of them that stand for complex numbers."""

    def __init__(self, f: Function, dtype: np.dtype[Any]) -> None:
        self.f, self.dtype, self.lanes = f, dtype, vector_bytes() // dtype.itemsize
        self.kind, self.item = llvm_type(dtype, self.lanes), llvm_type(dtype)

    def apply(self, operation: str, a: str, b: str | float) -> str:
        b = b if isinstance(b, str) else literal(self.dtype.type(b), self.dtype, self.lanes)
        return self.f.let(f"{operation} contract {self.kind} {a}, {b}")

    def plus(self, z: Pair, w: Pair) -> Pair:
        return self.apply("fadd", z[0], w[0]), self.apply("fadd", z[1], w[1])

    def minus(self, z: Pair, w: Pair) -> Pair:
        return self.apply("fsub", z[0], w[0]), self.apply("fsub", z[1], w[1])

    def scaled(self, z: Pair, factor: float) -> Pair:
        return self.apply("fmul", z[0], factor), self.apply("fmul", z[1], factor)

    def times(self, z: Pair, w: Sequence[str | float]) -> Pair:
        (ac, ad), (bc, bd) = ([self.apply("fmul", x, y) for y in w] for x in z)
        return self.apply("fsub", ac, bd), self.apply("fadd", ad, bc)

    def negated(self, x: str) -> str:
        return self.f.let(f"fneg {self.kind} {x}")

    def quarter_turn(self, z: Pair) -> Pair:
        """`-1j * z`"""
        return z[1], self.negated(z[0])

    def load(self, panel: str, point: Operand) -> Pair:
        start = self.f.offset(panel, self.f.multiply(point, 2), self.kind)
        real, imag = (self.f.load(self.kind, self.f.offset(start, n, self.kind)) for n in (0, 1))
        return real, imag

    def store(self, z: Pair, panel: str, point: Operand) -> None:
        start = self.f.offset(panel, self.f.multiply(point, 2), self.kind)
        for n, part in enumerate(z):
            self.f.store(self.kind, part, self.f.offset(start, n, self.kind))

    def factors(self, table: str, row: Operand, count: int) -> list[Pair]:
        """A row of `count` complex numbers, each in every lane."""
        f, start = self.f, self.f.offset(table, self.f.multiply(row, 2 * count), self.item)
        items = [f.load(self.item, f.offset(start, n, self.item)) for n in range(2 * count)]
        parts = [splat(f, item, self.dtype, self.lanes) for item in items]
        return list(zip(parts[::2], parts[1::2], strict=True))

    def transform(self, points: Sequence[Pair]) -> list[Pair]:
        """The discrete Fourier transform of a few points, written out."""
        size = len(points)
        if size % 2:
            return self._odd_transform(points)
        evens, odds = self.transform(points[::2]), self.transform(points[1::2])
        for k in range(1, size // 2):
            root = cmath.exp(-2j * cmath.pi * k / size)
            turned = self.quarter_turn if 4 * k == size else None
            odds[k] = turned(odds[k]) if turned else self.times(odds[k], (root.real, root.imag))
        return [*map(self.plus, evens, odds), *map(self.minus, evens, odds)]

    def _odd_transform(self, points: Sequence[Pair]) -> list[Pair]:
        size, half = len(points), range(1, len(points) // 2 + 1)
        sums = [self.plus(points[j], points[-j]) for j in half]
        gaps = [self.quarter_turn(self.minus(points[j], points[-j])) for j in half]
        found = [points[0]] * size
        for k in half:
            found[0] = self.plus(found[0], sums[k - 1])
            roots = [cmath.exp(2j * cmath.pi * (j * k % size) / size) for j in half]
            even, odd = points[0], self.scaled(gaps[0], roots[0].imag)
            for j, root in enumerate(roots):
                even = self.plus(even, self.scaled(sums[j], root.real))
                odd = self.plus(odd, self.scaled(gaps[j], root.imag)) if j else odd
            found[k], found[-k] = self.plus(even, odd), self.minus(even, odd)
        return found


def _once(define: Callable[..., str]) -> Callable[..., str]:
    """A program's transforms share their passes, whose text is then written only once."""

    @functools.wraps(define)
    def defined(module: Module, *arguments: Any) -> str:
        if (key := (define, *arguments)) not in module.named:
            module.named[key] = define(module, *arguments)
        return module.named[key]

    return defined


@_once
def define_pass(module: Module, dtype: np.dtype[Any], radix: int, is_last: bool) -> str:
    """Splits each of `count` transforms of `radix * rest` points into `radix` of `rest` points."""
    f = Function(module, ["ptr %source", "ptr %target", "ptr %twiddles", "i64 %rest", "i64 %count"])
    on, step = _Arithmetic(f, dtype), f.multiply("%rest", "%count")
    with f.loop(0, 1 if is_last else "%rest") as place:
        twiddles = [] if is_last else on.factors("%twiddles", place, radix - 1)
        with f.loop(0, "%count") as which:
            first = f.add(start := f.multiply(place, "%count"), which)
            points = [on.load("%source", f.add(first, f.multiply(step, n))) for n in range(radix)]
            first = f.add(f.multiply(start, radix), which)
            for n, z in enumerate(on.transform(points)):
                turned = on.times(z, twiddles[n - 1]) if n and twiddles else z
                on.store(turned, "%target", f.add(first, f.multiply("%count", n)))
    f.do("ret void")
    return module.define(f, attributes="noinline")


@_once
def define_unfolding(module: Module, dtype: np.dtype[Any]) -> str:
    """`target[k * step] = a[k] * source[k] + b[k] * conj(source[last - k])` from `first` to `last`.

    That links a real signal's spectrum with that of its even points plus 1j times its odd ones.
    """
    sizes = ["i64 %first", "i64 %last", "i64 %step"]
    f = Function(module, ["ptr %source", "ptr %target", "ptr %weights", *sizes])
    on = _Arithmetic(f, dtype)
    with f.loop("%first", f.add("%last", 1)) as k:
        a, b = on.factors("%weights", k, 2)
        z, (real, imag) = on.load("%source", k), on.load("%source", f.subtract("%last", k))
        total = on.plus(on.times(z, a), on.times((real, on.negated(imag)), b))
        on.store(total, "%target", f.multiply(k, "%step"))
    f.do("ret void")
    return module.define(f, attributes="noinline")


def _transposed(on: _Arithmetic, rows: list[str]) -> list[str]:
    """Swaps the off-diagonal blocks of each size in turn."""
    lanes, block = on.lanes, 1
    while block < lanes:
        low = [n + (lanes - block) * bool(n & block) for n in range(lanes)]
        for top in (n for n in range(lanes) if not n & block):
            both = f"{on.kind} {rows[top]}, {on.kind} {rows[top + block]}"
            rows[top], rows[top + block] = (
                on.f.let(f"shufflevector {both}, {lane_list(n + shift for n in low)}")
                for shift in (0, block)
            )
        block *= 2
    return rows


@_once
def define_copy(module: Module, dtype: np.dtype[Any], by_rows: bool, outward: bool) -> str:
    """Between `count` points of an array and every `step`th vector of a panel, scaling outward.

    `by_rows`, the signals are `stride` apart and have at least a vector of points. Otherwise they
    are side by side, and their points are `stride` apart.
    """
    sizes = ["i64 %count", "i64 %stride", "i64 %step"]
    f = Function(module, ["ptr %array", "ptr %panel", *sizes, f"{llvm_type(dtype)} %scale"])
    on = _Arithmetic(f, dtype)
    height, scale = on.lanes if by_rows else 1, splat(f, "%scale", dtype, on.lanes)
    with f.loop(0, "%count", height) as start:
        first = f.smaller(start, f.subtract("%count", height))  # The last block may overlap.
        points = [f.add(first, n) for n in range(height)]
        inside = [f.offset("%panel", f.multiply(point, "%step"), on.kind) for point in points]
        places = [f.add(f.multiply("%stride", n), first) for n in range(height)]
        places = places if by_rows else [f.multiply(first, "%stride")]
        outside = [f.offset("%array", place, on.item) for place in places]
        sources, targets = (inside, outside) if outward else (outside, inside)
        vectors = [f.load(on.kind, source, dtype.itemsize) for source in sources]
        vectors = _transposed(on, vectors) if by_rows else vectors
        for vector, target in zip(vectors, targets, strict=True):
            vector = on.apply("fmul", vector, scale) if outward else vector
            f.store(on.kind, vector, target, dtype.itemsize)
    f.do("ret void")
    return module.define(f, attributes="noinline")
