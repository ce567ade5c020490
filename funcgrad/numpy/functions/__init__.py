"""NumPy's functions as composites of primitives. Importing this package registers them."""

from funcgrad.core.dispatch import PROVIDERS
from funcgrad.numpy.functions import (  # noqa: F401
    applying,
    branches,
    calculus,
    creation,
    floats,
    histograms,
    inquiry,
    joining,
    matrices,
    missing,
    moments,
    ordering,
    pointwise,
    polynomials,
    products,
    quantiles,
    ranges,
    reducing,
    refusals,
    repeating,
    selecting,
    series,
    sets,
    shaping,
    ufunc_methods,
    windows,
    writing,
)
from funcgrad.primitives import arithmetic, elementary, logic  # noqa: F401

# NumPy loads this module on demand, because it is slow to import.
PROVIDERS["numpy.testing"] = f"{__name__}.assertions"
