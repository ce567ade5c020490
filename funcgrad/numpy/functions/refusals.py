"""The functions of NumPy that take no traced values, each with what to do instead."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polyutils

from funcgrad.arrays.registry import refuses


def _named(names: str) -> list[Any]:
    """Those of the functions that this version of NumPy has."""
    return [getattr(np, name) for name in names.split() if name in vars(np)]


refuses(
    *_named(
        "zeros ones empty eye identity tri indices diag_indices tril_indices triu_indices "
        "mask_indices broadcast_shapes bartlett blackman hamming hanning"
    ),
    chebyshev.chebpts1,
    chebyshev.chebpts2,
    chebyshev.chebgauss,
    legendre.leggauss,
    laguerre.laggauss,
    hermite.hermgauss,
    hermite_e.hermegauss,
    advice="Its arguments set the result's shape. Make them static (static_argnums for jit, "
    "in_axes=None for vmap).",
)
refuses(
    *_named("gcd lcm bitwise_count packbits unpackbits base_repr binary_repr"),
    advice="It works on integers, which are plain under grad. Under jit or vmap, call it through "
    "funcgrad.callback.",
)
refuses(
    *_named("save savetxt savez savez_compressed"),
    advice="Return the value (with has_aux=True under grad) and save it outside the function.",
)
refuses(
    *_named(
        "load loadtxt genfromtxt fromfile fromregex fromstring frombuffer from_dlpack isfortran "
        "shares_memory nested_iters"
    ),
    advice="It reads memory or text, and a traced value has neither. Use np.array to copy one.",
)
refuses(
    np.lib.stride_tricks.as_strided,
    advice="Use np.lib.stride_tricks.sliding_window_view and slice its result, or index with an "
    "array of places.",
)
refuses(
    np.asmatrix,
    np.bmat,
    advice="np.matrix is not traced. Use plain arrays, with np.block, `@` and np.linalg.inv.",
)
refuses(
    *_named("busday_count busday_offset is_busday datetime_as_string datetime_data isnat"),
    advice="Traced values are numbers, never dates. Convert dates to numbers outside the function.",
)
refuses(
    *_named("min_scalar_type promote_types issubdtype isdtype typename"),
    advice="Give it the array's `.dtype`, or use np.result_type.",
)
refuses(
    *_named("row_stack trapz in1d"),
    advice="NumPy has deprecated it. Use np.vstack, np.trapezoid or np.isin.",
)
refuses(np.frompyfunc, advice="Its results are arrays of objects. Use np.vectorize.")
refuses(
    polyutils.as_series,
    polyutils.trimcoef,
    polyutils.trimseq,
    advice="A coefficient that is zero still has a derivative. Slice off those you do not want.",
)
