"""A drop-in for `scipy.ndimage`, whose linear filters and resampling take traced values."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.ndimage import _filters, _resampling  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
