"""A drop-in for `scipy.sparse.linalg`, whose solvers take traced matrices and right-hand sides."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.sparse.linalg import _direct, _eigen, _iterative, _refused  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
