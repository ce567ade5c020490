"""numpy.linalg, numpy.fft and einsum. Importing this package registers them."""

from funcgrad.numpy.algebra import (  # noqa: F401
    decompositions,
    einsum,
    fourier,
    least_squares,
    norms,
    systems,
    tensors,
)
