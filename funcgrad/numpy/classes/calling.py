"""Calls such as `np.float64(x)`, of classes that must stay NumPy's own when used as types."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import holds_traced_array, unwrap, wrap
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.numpy.forwarding import WHEN_CALLED, constructed
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import asarray


def _convert(kind: type, *args: Any) -> Any:
    if len(args) != 1 or not holds_traced_array(args):
        return kind(*args)
    if getattr(x := args[0], "shape", ()) and x.dtype == kind:
        return x
    return wrap(cast(asarray(unwrap(x)), kind))


def _ndarray(*args: Any, **kwargs: Any) -> Any:
    made = np.ndarray(*args, **kwargs)
    return constructed(made) if made.base is None else made


def _nditer(op: Any, *args: Any, **kwargs: Any) -> Any:
    if holds_traced_array([op]):
        problem = "gives np.nditer a traced array, which has no memory to walk through"
        fix = "Write `for index in np.ndindex(a.shape)` and use a[index], or loop over a.flat."
        raise UnsupportedError(explain(problem, fix))
    return np.nditer(op, *args, **kwargs)


WHEN_CALLED[np.nditer] = _nditer
WHEN_CALLED[np.ndarray] = _ndarray
for _code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]:
    _kind = np.dtype(_code).type
    WHEN_CALLED[_kind] = functools.partial(_convert, _kind)
