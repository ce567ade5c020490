"""Lets XLA write in place into an array of which a few elements were read before.

    a = x[i]; y = x with y[j] = 0; b = a * y[k]

XLA would move the first read into the kernel for `b`, after the write, and so copy all of `x` in
each step of a loop. It does not repeat a division in two kernels. So the read is divided by a 1
that it cannot know, and the write is made to seem to need it.
"""

from __future__ import annotations

import collections

import jax.numpy as jnp

from funcgrad.core.ir import Array, Program, Var

_SMALLEST_SHARE = 16
"""A copy costs little beside a read of more than one element in so many."""


def reads_before_writes(program: Program) -> dict[Var, list[Var]]:
    """From the result of each write, to the small parts that were read from the array before."""
    reads: dict[Var, list[Var]] = collections.defaultdict(list)
    found = {}
    for primitive, inputs, outputs, _, _ in program.equations:
        if not inputs or type(x := inputs[0]) is not Var or x.dtype.kind != "f":
            continue
        if primitive.name in ("gather", "slice"):
            if 0 < _SMALLEST_SHARE * outputs[0].size <= x.size:
                reads[x].append(outputs[0])
        elif primitive.name in ("scatter", "update") and x in reads:
            found[outputs[0]] = reads.pop(x)
    return found


def held(read: Array, zero: Array) -> Array:
    return read / (zero + 1)


def after(reads: list[Array], new: Array, zero: Array) -> Array:
    """`new`, the values to write."""
    for read in reads:
        new = jnp.where(zero == 0, new, read.reshape(-1)[0])
    return new
