"""A drop-in for `scipy.fft`, whose Fourier, cosine and sine transforms take traced values."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.fft import _cosine, _fourier  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
