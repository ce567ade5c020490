"""NumPy's functions as composites of primitives. Importing this package registers them."""

from funcgrad.numpy.functions import (  # noqa: F401
    creation,
    pointwise,
    products,
    reducing,
    shaping,
)
from funcgrad.primitives import arithmetic, elementary, logic  # noqa: F401
