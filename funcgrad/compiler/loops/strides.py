"""Sees through transposes, slices and reshapes, for routines that take any strides."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import as_strided

from funcgrad.compiler.loops.indices import row_major
from funcgrad.compiler.loops.steps import Strided
from funcgrad.core.ir import Equation, Var
from funcgrad.primitives.kinds import VIEWS


def whole(var: Var) -> Strided:
    return Strided(var, 0, tuple(row_major(var.shape)))


def strided_view(var: Var, producers: Mapping[Var, Equation]) -> Strided:
    """`var` as a view of the earliest variable of which it can be one."""
    chain = []
    while var in producers and producers[var].primitive in VIEWS:
        chain.append(producers[var])
        var = chain[-1].inputs[0]
    if not chain:
        return whole(var)
    # NumPy does the arithmetic, on an array of one-byte elements that is never read.
    origin = np.zeros(1, np.int8)
    view = as_strided(origin, var.shape, row_major(var.shape))
    for primitive, _, (out,), params, _ in reversed(chain):
        if primitive.name == "slice":
            view = view[(*params["key"], ...)]
        elif primitive.name == "reshape":
            try:
                view = view.reshape(out.shape, copy=False)
            except ValueError:
                var, view = out, as_strided(origin, out.shape, whole(out).strides)
        elif view.shape:
            view = primitive.evaluate(view, **params)
        else:
            view = np.broadcast_to(view, out.shape)
    return Strided(var, view.ctypes.data - origin.ctypes.data, view.strides)
