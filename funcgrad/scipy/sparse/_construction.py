"""The functions that build sparse matrices."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from funcgrad.arrays.registry import implements
from funcgrad.arrays.traced_array import wrap
from funcgrad.core.trace import current_trace
from funcgrad.numpy.forwarding import replace, writable_if_new
from funcgrad.scipy.sparse._rearranging import structure, triplets, without_repeats
from funcgrad.scipy.sparse._storage import (
    OURS,
    Numbering,
    Sparse,
    adopted,
    is_traced,
    plain,
)
from funcgrad.scipy.sparse._stored_zeros import marked

Function = Callable[..., Any]


def stands_for(original: Function, *, always: bool = False) -> Callable[[Function], Function]:
    """Registers the version of SciPy's function for traced arguments, or `always` for all."""

    def register(traced: Function) -> Function:
        @functools.wraps(original)
        def function(*args: Any, **kwargs: Any) -> Any:
            if always or is_traced([*args, *kwargs.values()]):
                return marked(traced(*args, **kwargs), args, dense_counts=True)
            return on_constants(original, *args, **kwargs)

        package = "sparse.linalg" if "linalg" in original.__module__ else "sparse"
        function.__module__ = f"funcgrad.scipy.{package}"
        implements(original, raw=True)(function)
        replace(original, function)
        return function

    return register


def on_constants(original: Function, *args: Any, **kwargs: Any) -> Any:
    result = original(*plain(args), **{name: plain(value) for name, value in kwargs.items()})
    return writable_if_new(adopted(result), args) if current_trace.get() else adopted(result)


def _merged(value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype.kind == "O":
        value = value.tolist()
    if type(value) in (list, tuple):
        return [_merged(item) for item in value]
    return without_repeats(adopted(value)) if sparse.issparse(value) else value


def _arranging(original: Function) -> Function:
    """For a function that only places the entries of its first argument."""
    signature = inspect.signature(original)

    def arrange(*args: Any, **kwargs: Any) -> Sparse:
        (_, source), *rest = signature.bind(*args, **kwargs).arguments.items()
        options, numbering = {name: plain(value) for name, value in rest}, Numbering()
        dtype = options.pop("dtype", None)
        options |= {"dtype": np.int64} if "dtype" in signature.parameters else {}
        return numbering.result(
            original(numbering.of(_merged(source)), **options), dtype or numbering.dtype
        )

    return arrange


def _coo_class(*operands: Any) -> Any:
    is_array = any(isinstance(operand, sparse.sparray) for operand in operands)
    return OURS[sparse.coo_array if is_array else sparse.coo_matrix]


@stands_for(sparse.kron)
def kron(A: Any, B: Any, format: str | None = None) -> Sparse:
    coo = _coo_class(A, B)
    A, B = coo(A), coo(B)
    (outer, a), (inner, b) = triplets(A), triplets(B)
    places = [(i[:, None] * n + j).ravel() for i, n, j in zip(outer, B.shape, inner, strict=True)]
    shape = tuple(np.multiply(A.shape, B.shape).tolist())
    product = coo((wrap(np.ravel(a[:, None] * b)), tuple(places)), shape=shape)
    if format in (None, "bsr") and A.nnz and 2 * structure(B).nnz >= np.prod(B.shape):
        return product.tobsr(B.shape)
    return product.asformat(format)


@stands_for(sparse.kronsum)
def kronsum(A: Any, B: Any, format: str | None = None) -> Sparse:
    coo = _coo_class(A, B)
    A, B = coo(A), coo(B)
    outer, inner = (coo(sparse.eye_array(x.shape[0], dtype=x.dtype)) for x in (B, A))
    return (kron(outer, A, "coo") + kron(B, inner, "coo")).asformat(format)


@stands_for(sparse.find)
def find(A: Any) -> tuple[Any, Any, Any]:
    entries = OURS[sparse.coo_array](A, copy=True)
    entries.sum_duplicates()
    kept = plain(entries.data != 0, "needs to know which entries of a sparse matrix are 0")
    return entries.row[kept], entries.col[kept], entries.data[kept]


_ARRANGING = "block_array block_diag bmat diags diags_array hstack spdiags tril triu vstack"
_OF_CONSTANTS = "eye eye_array identity load_npz rand random random_array"

for _name in _ARRANGING.split():
    stands_for(getattr(sparse, _name))(_arranging(getattr(sparse, _name)))


def _adopting(original: Function) -> Function:
    function = functools.wraps(original)(lambda *a, **k: on_constants(original, *a, **k))
    function.__module__ = "funcgrad.scipy.sparse"
    return function


for _name in _OF_CONSTANTS.split():
    replace(getattr(sparse, _name), _adopting(getattr(sparse, _name)))
for _name in sparse.__all__:
    if _name.startswith(("issparse", "isspmatrix")):  # They look only at an argument's class.
        replace(getattr(sparse, _name), getattr(sparse, _name))
