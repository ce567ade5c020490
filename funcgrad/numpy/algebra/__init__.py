"""numpy.linalg, numpy.fft and einsum. Importing this package registers them."""
