"""A drop-in for SciPy: `from funcgrad.scipy.linalg import solve`. Every name is SciPy's own."""

from funcgrad.numpy.forwarding import forward as _forward

__getattr__, __dir__ = _forward(__name__)
