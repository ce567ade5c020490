"""Keeps the memory of large temporaries in the process from one call to the next."""

import numpy as np

LARGEST_HEAP_BLOCK = 31 << 20


def keep_on_heap(size: int) -> None:
    """glibc returns freed memory to the system, to be faulted in again by the next call, unless
    it has seen a block of about that size freed. This one is never touched."""
    np.empty(min(size, LARGEST_HEAP_BLOCK), np.uint8)
