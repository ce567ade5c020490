"""Changes of dtype, NumPy's promotion rules, and the parts of a complex number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.families import Elementwise, loop_dtypes
from funcgrad.primitives.shapes import asarray

PYTHON_NUMBERS = (int, float, complex)


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def _complex_dtype(dtype: np.dtype[Any], _: Any = None) -> np.dtype[Any]:
    return np.result_type(dtype, np.complex64)


def _join(real: Array, imag: Array) -> Array:
    out = np.empty(np.broadcast_shapes(real.shape, imag.shape), _complex_dtype(real.dtype))
    out.real, out.imag = real, imag
    return out[()] if out.ndim == 0 else out


# Both modes bring a derivative to the dtype that it should have, taking the real part if need
# be, so these few partials give JAX's convention for complex numbers.
convert = Elementwise("convert", lambda x, dtype: x.astype(dtype), lambda _, dtype: dtype, [1])
real_part = Elementwise("real", lambda x: x.real, real_dtype, [1])
imag_part = Elementwise("imag", lambda x: x.imag, real_dtype, [lambda: -1j])
make_complex = Elementwise("complex", _join, _complex_dtype, [1, lambda: 1j])
bitcast = Elementwise("bitcast", lambda x, dtype: x.view(dtype), lambda _, dtype: dtype)
"""The same bits as another real dtype of the same width."""


def cast(x: Any, dtype: Any) -> Array:
    """`x` as an array of `dtype`. A complex number made real loses its imaginary part."""
    if isinstance(x, Tracer) and x.dtype is dtype:
        return x
    dtype = np.dtype(dtype)
    if type(x) in PYTHON_NUMBERS:
        return dtype.type(x)
    x = asarray(x)
    if x.dtype == dtype:
        return x
    if isinstance(x, Tracer) and dtype.kind not in "biufc":
        problem = f"converts a traced value to dtype {dtype}"
        raise UnsupportedError(explain(problem, "Traced values are booleans and numbers only."))
    if x.dtype.kind == "c" and dtype.kind in "iuf":
        return cast(real_part(x), dtype)
    return convert(x, dtype=dtype)


def result_type(*operands: Any) -> np.dtype[Any]:
    """NumPy's common dtype of arrays and Python numbers, the latter being weak."""
    return np.result_type(*[x if type(x) in PYTHON_NUMBERS else asarray(x).dtype for x in operands])


def unify(*operands: Any) -> list[Array]:
    """The operands in their common dtype."""
    dtype = result_type(*operands)
    return [cast(x, dtype) for x in operands]


def promote(ufunc: np.ufunc, operands: Sequence[Any]) -> list[Array]:
    """The operands in the dtypes in which `ufunc` would work on them."""
    values = [x if type(x) in PYTHON_NUMBERS else asarray(x) for x in operands]
    kinds: list[Any] = [type(x) if type(x) in PYTHON_NUMBERS else x.dtype for x in values]
    return [
        x if kind is dtype else cast(x, dtype)
        for x, kind, dtype in zip(values, kinds, loop_dtypes(ufunc, *kinds), strict=False)
    ]


def to_inexact(x: Array) -> Array:
    """Integers and booleans as float64; other arrays as they are."""
    return x if x.dtype.kind in "fc" else cast(x, np.float64)
