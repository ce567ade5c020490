"""A drop-in for `scipy.linalg`, whose solvers and decompositions take traced values."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.linalg import (  # noqa: F401
    _banded,
    _decompositions,
    _exponential,
    _functions,
    _patterns,
    _riccati,
    _systems,
)

__getattr__, __dir__ = _forward(__name__)
