"""SuperLU's factorisations, kept so that one serves a solve and all of its derivatives.

A factorisation has no fixed size, so it cannot be a value of a program. Instead each call of a
solver makes a `Factors`, which is a parameter of its equation and of those that its rules add. That
remembers the last matrix it saw, and is freed with the tape or the compiled function.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.core.programs import fingerprint
from funcgrad.primitives.sparse.patterns import Pattern, interned, same_bits

_BUDGET = 1 << 30
"""Bytes. Past this, a new factorisation of a traced matrix displaces the one before it."""

_LARGEST_RESIDUAL, _LARGEST_CORRECTION = 1e-2, 1e-3
"""Relative to the right-hand side and to the solution. Past both, a pivot is rounding error."""


class SingularMatrixError(np.linalg.LinAlgError, RuntimeError):
    """Also a RuntimeError, which is what SciPy's `splu` raises."""


def _singular(how: str) -> Exception:
    fix = (
        "Look for a missing boundary condition, an unknown that no equation mentions, or an "
        "equation that repeats others. Fix that unknown, or add a small multiple of the identity."
    )
    return SingularMatrixError(explain(f"solves with a sparse matrix that is {how}", fix))


class Factorisation:
    """Of one matrix, made when first needed. Equal matrices share one while anything holds it."""

    _shared: ClassVar[weakref.WeakValueDictionary[Hashable, Factorisation]] = (
        weakref.WeakValueDictionary()
    )
    _bytes_held: ClassVar[int] = 0
    _over_budget: ClassVar[weakref.WeakSet[Factorisation]] = weakref.WeakSet()

    def __init__(self, entries: np.ndarray, owner: Factors) -> None:
        self.entries, self.pattern = entries, owner.pattern
        self.options, self.is_exact, self.is_constant = owner.options, owner.is_exact, False
        self._superlu: Any = None

    @classmethod
    def of(cls, entries: np.ndarray, owner: Factors) -> Factorisation:
        entries = interned(entries)
        key = owner.key, id(entries)
        if (known := cls._shared.get(key)) is None:
            known = cls._shared[key] = cls(entries, owner)
        known.is_constant |= owner.is_constant
        return known

    @property
    def superlu(self) -> Any:
        """Of the transpose of the pattern's matrix, since SuperLU reads compressed columns."""
        return self._superlu or self._factor()

    def take(self, superlu: Any) -> None:
        """Uses the factors that SciPy has already made."""
        self._superlu = superlu

    def _factor(self) -> Any:
        from scipy.sparse.linalg import spilu, splu

        for earlier in list(self._over_budget):
            earlier._superlu = None
        self._over_budget.clear()
        matrix = self.pattern.matrix(self.entries, transposed=True).copy()
        try:
            self._superlu = made = (splu if self.is_exact else spilu)(matrix, **self.options)
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
            raise _singular("exactly singular") from None
        if self.is_constant:
            return made
        if Factorisation._bytes_held + (size := made.nnz * (self.entries.itemsize + 4)) > _BUDGET:
            self._over_budget.add(self)
        else:
            _count_bytes(size)
            weakref.finalize(self, _count_bytes, -size)
        return made

    @functools.cached_property
    def _is_finite(self) -> bool:
        return bool(np.isfinite(self.entries).all())

    @functools.cached_property
    def _sizes(self) -> list[np.ndarray]:
        """The sum of the magnitudes in each row, and in each column."""
        sizes = self.pattern.matrix(np.abs(self.entries))
        return [sizes.sum(axis)[:, None] for axis in (1, 0)]

    def solve(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        if not self._is_finite:  # SuperLU would call it singular.
            return np.full_like(b, np.nan)
        x = self.superlu.solve(b, "N" if transposed else "T")
        if self.is_exact:
            self._require_solution(x, b, transposed)
        return x

    def _require_solution(self, x: np.ndarray, b: np.ndarray, transposed: bool) -> None:
        """Rounding mostly hides the zero pivot of a singular matrix, and then `x` is huge noise.

        Each equation is measured by its own entries, so that bad scaling alone passes. So does an
        ill-conditioned system, if correcting for the residual would hardly move `x`.
        """
        sizes, largest = self._sizes[transposed], np.abs(x).max(0)
        allowed = _LARGEST_RESIDUAL * (np.abs(b) / sizes).max(0)
        if not (100 * np.finfo(x.dtype).eps * largest > allowed).any():
            return
        residual = self.pattern.matrix(self.entries, transposed) @ x - b
        if (is_off := (np.abs(residual) / sizes).max(0) > allowed).any():
            correction = self.superlu.solve(residual, "N" if transposed else "T")
            if (is_off & (np.abs(correction).max(0) > _LARGEST_CORRECTION * largest)).any():
                raise _singular(f"singular to the precision of {x.dtype}")


def _count_bytes(size: int) -> None:
    Factorisation._bytes_held += size


class Factors:
    """How to factor the matrices of one pattern, and the latest stack of them."""

    def __init__(
        self, pattern: Pattern, options: dict[str, Any], *, is_constant: bool, is_exact: bool = True
    ) -> None:
        """`options` go to `splu`, or if not `is_exact`, to `spilu`."""
        self.pattern, self.is_constant, self.is_exact = pattern, is_constant, is_exact
        self.options = {name: value for name, value in options.items() if value is not None}
        self.key = pattern, is_exact, fingerprint(self.options)
        self._latest: list[Factorisation] = []

    def of(self, entries: np.ndarray) -> list[Factorisation]:
        """One for each matrix of the stack."""
        latest, stack = (
            self._latest,
            entries.reshape(math.prod(entries.shape[:-1]), entries.shape[-1]),
        )
        if len(latest) != len(stack) or not all(
            same_bits(known.entries, row) for known, row in zip(latest, stack, strict=True)
        ):
            latest = self._latest = [Factorisation.of(row, self) for row in stack]
        return latest

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Factors and self.key == other.key

    def __repr__(self) -> str:
        return repr(self.pattern)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": []}
