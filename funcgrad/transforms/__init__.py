"""The transforms: what users call, and the edge that these share."""

# Rules and compiler passes call NumPy's functions on tracers. This import gives those a meaning.
import funcgrad.numpy  # noqa: F401
