"""Stand-ins for those of NumPy's classes and index objects that would convert a traced value.

Importing this package registers them with `forwarding`. On plain values they are NumPy's own.
"""

from funcgrad.numpy.classes import enumerating, index_tricks, polynomials, vectorizing  # noqa: F401
