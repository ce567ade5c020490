"""What an optimiser carries from one step to the next."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import optree

from funcgrad.core import trees
from funcgrad.nn.arguments import Array

Buffers = dict[str, dict[str, Array]]


class OptimiserState(tuple[Array, Buffers]):
    """The named pair `(step, buffers)`. As a pytree it also holds `skipped`."""

    _fields = __match_args__ = ("step", "buffers")

    skipped: Array
    """How many of the steps each parameter was frozen for, in the order of their sorted names.
    Without buffers it cannot matter, and is None."""

    def __new__(cls, step: Array, buffers: Buffers) -> Self:
        first = next(iter(buffers.values()), None)
        return cls._of(step, buffers, None if first is None else np.zeros(len(first), np.int64))

    @classmethod
    def _of(cls, step: Array, buffers: Buffers, skipped: Array) -> Self:
        state = super().__new__(cls, (step, buffers))
        state.skipped = skipped
        return state

    @property
    def step(self) -> Array:
        """How many steps have been taken."""
        return self[0]

    @property
    def buffers(self) -> Buffers:
        """For each kind of running average, an array for each parameter, by name."""
        return self[1]

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, **changes: Any) -> Self:
        return self._of(**self._asdict() | {"skipped": self.skipped} | changes)

    def __reduce__(self) -> Any:
        return self._of, (*self, self.skipped)

    def __repr__(self) -> str:
        return f"OptimiserState(step={self.step!r}, buffers={self.buffers!r})"


trees.register(
    OptimiserState,
    lambda state: ((*state, state.skipped), None, (*state._fields, "skipped")),
    lambda _, children: OptimiserState._of(*children),
    path_entry_type=optree.GetAttrEntry,
)
