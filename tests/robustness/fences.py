"""Arrays beside a page that may not be touched, so that a stray access ends the process."""

import ctypes
import math
import mmap

import numpy as np

_NO_ACCESS = 0
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced_empty(shape, dtype=float, at_end=True):
    """The forbidden page comes right after its last element, or else right before its first."""
    count, page = math.prod(shape), mmap.PAGESIZE
    size = count * np.dtype(dtype).itemsize
    room = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert _protect(memory.ctypes.data + start, page, _NO_ACCESS) == 0
    start = page + (room - size) * at_end
    return memory[start : start + size].view(dtype).reshape(shape)


def fenced(array, at_end=True):
    copy = fenced_empty(array.shape, array.dtype, at_end)
    copy[...] = array
    return copy
