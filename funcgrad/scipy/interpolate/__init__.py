"""A drop-in for `scipy.interpolate`, whose `CubicSpline` and `interp1d` take traced values."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.interpolate._curves import CubicSpline, interp1d  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
