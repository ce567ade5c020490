"""Tells when an immutable value can be overwritten because nothing else can see it."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from funcgrad.core.tracer import Tracer


def _references(holder: Any, attribute: str) -> int:
    return sys.getrefcount(getattr(holder, attribute))


# Measured and not assumed, since Python versions differ in the temporary references they count.
_ONE_HOLDER = _references(SimpleNamespace(value=object()), "value")


def is_sole_holder(holder: Any, attribute: str) -> bool:
    """Whether `holder.attribute` is the only way to reach the memory of the value that it holds.

    A view keeps a reference to its base, so it counts too. The caller must not have the value in
    a local variable.
    """
    if _references(holder, attribute) > _ONE_HOLDER:
        return False
    value = getattr(holder, attribute)
    if isinstance(value, Tracer):
        return all(
            getattr(value, name) is None or is_sole_holder(value, name) for name in value.buffers
        )
    return is_private_buffer(value)


def is_private_buffer(value: Any) -> bool:
    return type(value) is np.ndarray and value.base is None and value.flags.writeable
