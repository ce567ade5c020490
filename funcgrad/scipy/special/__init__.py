"""A drop-in for `scipy.special`. Importing it also lets SciPy's own ufuncs take traced values."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.special import (  # noqa: F401
    _bessel,
    _classical,
    _elliptic,
    _error,
    _gamma,
    _incomplete,
    _logarithms,
    _softmax,
    _waves,
)

__getattr__, __dir__ = _forward(__name__)
