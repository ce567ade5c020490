"""A drop-in for `scipy.sparse`, whose matrices take traced entries and traced operands."""

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.sparse import _classes, _construction  # noqa: F401

__getattr__, __dir__ = _forward(__name__)
