"""A drop-in for NumPy: `import funcgrad.numpy as np`.

Every name is NumPy's own, and outside a transform behaves the same. Inside one, arrays made here
can be written to with traced values, and lists of traced values count as arrays.
"""

import funcgrad.arrays.attributes as _attributes  # noqa: F401
import funcgrad.arrays.operators as _operators  # noqa: F401
import funcgrad.numpy.algebra as _algebra  # noqa: F401
import funcgrad.numpy.classes as _classes  # noqa: F401
import funcgrad.numpy.functions as _functions  # noqa: F401
from funcgrad.numpy.forwarding import forward as _forward

__getattr__, __dir__ = _forward(__name__)
