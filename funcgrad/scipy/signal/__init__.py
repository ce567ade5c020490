"""A drop-in for `scipy.signal`, whose convolutions and filters take traced values."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.signal import _convolution, _recursion, _spectra  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
