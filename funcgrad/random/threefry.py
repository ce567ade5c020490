"""Threefry-2x32-20, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011).

It enciphers a 64-bit counter under a 64-bit key with 32-bit additions, rotations and exclusive
ors, which all vectorise.
"""

from __future__ import annotations

from typing import Any

import numpy as np

_ROTATIONS = [
    (np.array(n, np.uint32), np.array(32 - n, np.uint32)) for n in (13, 15, 26, 6, 17, 29, 16, 24)
]
"""The shifts to the left and to the right, as arrays, which NumPy takes more quickly than ints."""
_PARITY = 0x1BD11BDA
_ROUNDS = 20


def threefry(key: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """The two random words for each counter `(first, second)`, with at least one axis."""
    # Slices and not elements, because NumPy warns when a scalar wraps around.
    schedule = [key[:1], key[1:], key[:1] ^ key[1:] ^ _PARITY]
    a, b = first + schedule[0], second + schedule[1]
    a = a + b
    b = _rotated(b, *_ROTATIONS[0]) ^ a
    # Both now have the full shape and are our own, so they can be updated in place.
    for number in range(1, _ROUNDS):
        a += b
        b = _rotated(b, *_ROTATIONS[number % 8])
        b ^= a
        if number % 4 == 3:
            injection = number // 4 + 1
            a += schedule[injection % 3]
            b += schedule[(injection + 1) % 3] + injection
    return a, b


def _rotated(words: Any, left: Any, right: Any) -> Any:
    """It overwrites `words`."""
    high = words >> right
    words <<= left
    words |= high
    return words
