"""Keeps the user from reading, as SciPy's `data`, zeros that SciPy would not have stored.

A matrix made from a traced dense array or from traced diagonals stores every element, since one
that is 0 may still have a derivative. Sums and products cannot tell, but `exp(A.data)` could.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from scipy import sparse

from funcgrad.arrays.dispatch import check
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.scipy.sparse._journalling import before_rebinding
from funcgrad.scipy.sparse._storage import Sparse, is_held, is_traced, stored

_MARK = "_stores_every_element"


def _gives_every_element(source: Any, dense_counts: bool) -> bool:
    if type(source) in (list, tuple):
        return any(_gives_every_element(item, dense_counts) for item in source)
    if not sparse.issparse(source):
        return dense_counts and is_traced(source)
    return is_held(source) and (source.format == "dia" or _MARK in vars(source))


def marked(result: Any, sources: Iterable[Any], *, dense_counts: bool = False) -> Any:
    """`dense_counts`: a dense source has become entries, and is not just a factor."""
    if sparse.issparse(result) and _gives_every_element(list(sources), dense_counts):
        vars(result)[_MARK] = True
    return result


def _extra_zeros() -> Exception:
    problem = (
        "reads `.data` of a sparse matrix that was made from a traced dense array or diagonals, "
        "and so stores zeros that SciPy would leave out"
    )
    fix = "Give the entries with their places: csr_array((values, (rows, columns)))."
    return UnsupportedError(explain(problem, fix))


def _is_used_by_user() -> bool:
    return not sys._getframe(2).f_globals.get("__name__", "").startswith(("scipy.", __package__))


def _read(self: Sparse) -> Any:
    attributes = vars(self)
    if _MARK in attributes and is_held(self) and _is_used_by_user():
        check(stored(self) == 0, error=_extra_zeros)
    try:
        return attributes["data"]
    except KeyError:
        raise AttributeError("data") from None


def _write(self: Sparse, data: Any) -> None:
    if _is_used_by_user():
        before_rebinding(self, "data")
    self.__dict__["data"] = data


guarded_data = property(_read, _write)
