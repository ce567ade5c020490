"""`a[mask] += b` under jit and vmap, where `a[mask]` alone has no shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.core.ir import Array
from funcgrad.core.methods import ARITHMETIC
from funcgrad.numpy.cell import unwrap, wrap
from funcgrad.numpy.indexing import MaskedKey, getitem
from funcgrad.primitives.shapes import asarray


class MaskedPart:
    """Stands for `a[mask]` within that one statement. It holds the unselected elements too."""

    def __init__(self, whole: Array, key: MaskedKey, refusal: Exception) -> None:
        self.key, self.refusal = key, refusal
        self.values = wrap(getitem(whole, key.window))


def _in_place(name: str) -> Callable[[MaskedPart, Any], MaskedPart]:
    def method(self: MaskedPart, other: Any) -> MaskedPart:
        shape = asarray(unwrap(other)).shape
        if not self.key.takes(shape):
            raise self.refusal
        if len(shape) > len(self.key.after):
            other = wrap(asarray(unwrap(other)).reshape(()))
        with np.errstate(all="ignore"):  # NumPy computes only the selected elements.
            self.values = getattr(self.values, f"__i{name}__")(other)
        return self

    return method


for _name in ARITHMETIC.keys() - {"divmod", "matmul"}:
    setattr(MaskedPart, f"__i{_name}__", _in_place(_name))
