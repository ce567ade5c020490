"""A drop-in for `scipy.spatial`, whose distances and k-d trees take traced values."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.spatial import _distances, _neighbours  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
