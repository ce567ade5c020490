"""Arrays beside a page that may not be touched, so that a stray access ends the process."""

import ctypes
import math
import mmap
import sys

import numpy as np


def _forbid(address, size):
    span = ctypes.c_void_p(address), ctypes.c_size_t(size)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.c_ulong()
        assert ctypes.windll.kernel32.VirtualProtect(*span, no_access, ctypes.byref(before))
    else:
        assert ctypes.CDLL(None).mprotect(*span, 0) == 0


def fenced_empty(shape, dtype=float, at_end=True):
    """The forbidden page comes right after its last element, or else right before its first."""
    count, page = math.prod(shape), mmap.PAGESIZE
    size = count * np.dtype(dtype).itemsize
    room = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        _forbid(memory.ctypes.data + start, page)
    start = page + (room - size) * at_end
    return memory[start : start + size].view(dtype).reshape(shape)


def fenced(array, at_end=True):
    copy = fenced_empty(array.shape, array.dtype, at_end)
    copy[...] = array
    return copy
