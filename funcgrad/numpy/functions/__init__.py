"""NumPy's functions as composites of primitives. Importing this package registers them."""

from funcgrad.numpy.functions import (  # noqa: F401
    calculus,
    creation,
    inquiry,
    joining,
    matrices,
    moments,
    ordering,
    pointwise,
    products,
    reducing,
    repeating,
    selecting,
    shaping,
    ufunc_methods,
    windows,
    writing,
)
from funcgrad.primitives import arithmetic, elementary, logic  # noqa: F401
