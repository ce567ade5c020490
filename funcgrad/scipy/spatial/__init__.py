"""A drop-in for `scipy.spatial`, whose distances, k-d trees and rotations take traced values."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.spatial import _distances, _neighbours, _rotations  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
