"""Threefry-2x32-20, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011).

It enciphers a 64-bit counter under a 64-bit key with 32-bit additions, rotations and exclusive
ors, which all vectorise.
"""

from __future__ import annotations

from typing import Any

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_ROUNDS = 20


def threefry(key: Any, first: Any, second: Any) -> tuple[Any, Any]:
    """The two random words for each counter `(first, second)`, with at least one axis."""
    # Slices and not elements, because NumPy warns when a scalar wraps around.
    schedule = [key[:1], key[1:], key[:1] ^ key[1:] ^ _PARITY]
    a, b = first + schedule[0], second + schedule[1]
    for number in range(_ROUNDS):
        distance = _ROTATIONS[number % 8]
        a = a + b
        b = ((b << distance) | (b >> (32 - distance))) ^ a
        if number % 4 == 3:
            injection = number // 4 + 1
            a = a + schedule[injection % 3]
            b = b + (schedule[(injection + 1) % 3] + injection)
    return a, b
