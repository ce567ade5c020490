"""Stand-ins for those of NumPy's classes and index objects that would convert a traced value.

Importing this package registers them with `forwarding`. On plain values they are NumPy's own.
"""

from funcgrad.core.dispatch import PROVIDERS
from funcgrad.numpy.classes import (  # noqa: F401
    calling,
    enumerating,
    index_tricks,
    polynomials,
    vectorizing,
)

# NumPy loads this module on demand, because it is slow to import.
PROVIDERS["numpy.random"] = f"{__name__}.generators"
