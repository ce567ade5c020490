"""The immutable stand-in for an array that rules and composites see. Users never meet one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from funcgrad.core.dispatch import implementation
from funcgrad.core.errors import ConcretizationError, TracerConversionError, explain, traceable_or
from funcgrad.core.ir import Shape, Value, describe
from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY, ArrayMethods

if TYPE_CHECKING:
    from funcgrad.core.trace import Trace

BRANCH_ADVICE = (
    "Use np.where, funcgrad.cond or funcgrad.while_loop for choices that depend on data, or make "
    "the value static (static_argnums for jit, in_axes=None for vmap). Write `&`, `|` and `~` "
    "for `and`, `or` and `not`."
)


class Tracer(ArrayMethods):
    """Each kind of trace has a subclass. NumPy's functions and operators work on it."""

    __slots__ = ("dtype", "shape", "trace")
    trace: Trace
    shape: Shape
    dtype: np.dtype[Any]

    buffers: tuple[str, ...] = ()
    """The attributes whose arrays an update in place would overwrite."""

    def known_value(self) -> Value | None:
        """The value as the enclosing trace sees it, or None if only its type is known."""
        return None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__":
            return implementation(ufunc)(*inputs, **options)
        return implementation(getattr(np.ufunc, method))(ufunc, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return implementation(function)(*args, **kwargs)

    def __getitem__(self, key: Any) -> Value:
        return implementation(operator.getitem)(self, key)

    def astype(self, dtype: Any, **_: Any) -> Value:
        return implementation(np.astype)(self, dtype)

    def copy(self) -> Value:
        return self

    def __bool__(self) -> bool:
        return bool(concrete(self, "branches on a traced value"))

    def __index__(self) -> int:
        return operator.index(concrete(self, "uses a traced value as a size or a Python index"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        problem = "passes a traced value where only a plain one is supported"
        fix = "Make that argument a constant, for instance with funcgrad.stop_gradient."
        raise TracerConversionError(explain(problem, fix))

    def __repr__(self) -> str:
        return f"Traced<{describe(self)}>"

    def __hash__(self) -> int:
        return id(self)


class KnownTracer(Tracer):
    """One that holds its value, so that Python can branch on it."""

    __slots__ = ("value",)
    buffers: tuple[str, ...] = ("value",)

    def __init__(self, trace: Trace, value: Value) -> None:
        self.trace, self.value, self.shape, self.dtype = trace, value, value.shape, value.dtype

    def known_value(self) -> Value:
        return self.value


def known_contents(value: Value | None) -> Value | None:
    """The plain array inside `value`, or None if only its type is known."""
    while isinstance(value, Tracer):
        value = value.known_value()
    return value


def concrete(value: Any, problem: str, fix: str = BRANCH_ADVICE) -> Any:
    """The plain contents of `value`, without derivatives; an error under jit, vmap or a loop."""
    while isinstance(value, Tracer):
        inner = value.known_value()
        if inner is None and (inner := value.trace.pin(value, problem)) is None:
            where = f"{problem}, but under {value.trace.name} only its type ({describe(value)})"
            if value.trace.name == "jit" or fix is BRANCH_ADVICE:
                fix = traceable_or(f"There is also another way. {fix}", fix)
            raise ConcretizationError(explain(f"{where} is known", fix))
        value = inner
    return value


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Value]:
    if reflected:
        return lambda self, other: implementation(ufunc)(other, self)
    return lambda *operands: implementation(ufunc)(*operands)


for _name, _ufunc in {**ARITHMETIC, **COMPARISONS, **UNARY}.items():
    setattr(Tracer, f"__{_name}__", _operator(_ufunc))  # type: ignore[arg-type]
for _name, _ufunc in ARITHMETIC.items():
    setattr(Tracer, f"__r{_name}__", _operator(_ufunc, reflected=True))  # type: ignore[arg-type]
