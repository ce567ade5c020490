"""A drop-in for `scipy.interpolate`, whose curves and grids take traced samples and arguments."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.interpolate import _replacing  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
