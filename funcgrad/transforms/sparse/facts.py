"""What the search for a pattern knows of one variable, whatever the point `x` may be."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from funcgrad.core.constants import unbroadcast
from funcgrad.core.ir import Array, Shape
from funcgrad.transforms.sparse.sets import ID


class Fact(NamedTuple):
    shape: Shape
    ids: np.ndarray | None = None
    """For each element, the number of the set of inputs that it depends on. None if all empty."""
    value: Array | None = None
    """Its contents, if they do not depend on `x`."""
    arguments: frozenset[int] = frozenset()
    """The operands from which `value` was computed. They may be different at the next call."""
    nonzero: np.ndarray | None = None
    """False where it is 0 at every call, although `value` is unknown or may change."""

    @property
    def constant(self) -> Array | None:
        return None if self.arguments else self.value

    def sets(self) -> np.ndarray:
        return np.broadcast_to(ID.type(0), self.shape) if self.ids is None else self.ids

    def support(self) -> np.ndarray | None:
        """Where it may differ from 0, as an array that broadcasts against it; None if anywhere."""
        if self.constant is None:
            return self.nonzero
        nonzero = np.asarray(unbroadcast(np.asarray(self.constant)) != 0)
        return None if nonzero.all() else nonzero
