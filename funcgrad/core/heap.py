"""Keeps the memory of large temporaries in the process from one call to the next."""

import functools

import numpy as np

LARGEST_HEAP_BLOCK = 31 << 20


def keep_on_heap(size: int) -> None:
    """glibc returns freed memory to the system, to be faulted in again by the next call, unless
    it has seen a block of about that size freed."""
    _free_once(min(1 << size.bit_length(), LARGEST_HEAP_BLOCK))


@functools.cache
def _free_once(size: int) -> None:
    np.empty(size, np.uint8)  # Never touched.
