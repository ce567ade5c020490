"""numpy.testing's assertions, which only look at values. Imported once numpy.testing has been."""

from __future__ import annotations

from typing import Any

import numpy.testing

from funcgrad.arrays.registry import implements
from funcgrad.core.tracer import concrete

_ADVICE = "Return the values and assert outside, or leave jit and vmap out."


def _known(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_known, value))
    return concrete(value, "asserts something of a traced value", _ADVICE)


def _on_known_values(assertion: Any) -> None:
    @implements(assertion)
    def asserting(*args: Any, **kwargs: Any) -> Any:
        return assertion(*_known(args), **{name: _known(x) for name, x in kwargs.items()})


for _name in (
    "allclose", "equal", "almost_equal", "approx_equal", "array_equal", "array_almost_equal",
    "array_less",
):  # fmt: skip
    _on_known_values(getattr(numpy.testing, f"assert_{_name}"))
