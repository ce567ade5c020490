"""Calling a custom function: its arguments become operands, and its Python becomes a flat rule."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any, Concatenate, Generic, Self, overload

from funcgrad.arrays.traced_array import TracedArray, contents, unwrap
from funcgrad.core import trees
from funcgrad.core.call_types import Later, Parameters, Result
from funcgrad.core.errors import (
    ConcretizationError,
    StructureError,
    TracerConversionError,
    UnsupportedError,
    explain,
)
from funcgrad.core.ir import Array, Var
from funcgrad.core.recording import RecordingTrace
from funcgrad.core.sources import Source, is_library_file
from funcgrad.core.trace import current_trace, grad_enabled
from funcgrad.core.tracer import Tracer
from funcgrad.core.trees import Tree
from funcgrad.interpreters.segments import is_concrete
from funcgrad.primitives.logic import stop_gradient
from funcgrad.transforms.boundary.cache_keys import contents_key
from funcgrad.transforms.boundary.partition import (
    Outline,
    Slot,
    is_numeric_array,
    outlined,
    value_of,
)
from funcgrad.transforms.boundary.values import function_name, named_after, positions, to_user
from funcgrad.transforms.custom.closures import Closure
from funcgrad.transforms.custom.equation import CustomRule, Label
from funcgrad.transforms.custom.isolation import CapturedValueError, captured_error, isolated
from funcgrad.transforms.custom.results import Checker, kept
from funcgrad.transforms.grad_mode import set_grad_enabled, with_grad

_NEEDS_VALUES = (TracerConversionError, ConcretizationError, UnsupportedError)


class CustomFunction(Generic[Parameters, Result]):
    """What `custom_jvp`, `custom_vjp` and `implicit` share."""

    _kind: str

    def __init__(
        self, fun: Callable[Parameters, Result], nondiff_argnums: int | Sequence[int] = ()
    ) -> None:
        named_after(fun, self._kind)(self)
        self.fun = fun
        self.nondiff_argnums = nondiff_argnums

    def _rules(self) -> list[Callable[..., Any]]:
        """The user's functions that state the derivative, the one to name in errors last."""
        raise NotImplementedError

    def _flat_rule(self, args: Sequence[Any], kwargs: dict[str, Any]) -> CallRule:
        raise NotImplementedError

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if current_trace.get() is None:
            return self.fun(*args, **kwargs)
        return self._flat_rule(*_by_position(self.fun, args, kwargs)).bind()

    @overload
    def __get__(self, instance: None, owner: Any = None) -> Self: ...
    @overload
    def __get__(
        self: CustomFunction[Concatenate[Any, Later], Result], instance: object, owner: Any = None
    ) -> Callable[Later, Result]: ...
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"{self._kind}({function_name(self.fun)})"


def _by_position(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """A rule sees every positional parameter in its place, however the call spelt it."""
    inner = inspect.unwrap(function)
    # The many options of a function such as `np.sum` are no concern of a rule written for it.
    has_defaults = bool(getattr(inner, "__defaults__", None)) and not is_library_file(
        inner.__code__.co_filename
    )
    if not kwargs and not has_defaults:
        return args, kwargs
    try:
        signature = inspect.signature(function)
    except ValueError:
        return args, kwargs
    bound = signature.bind(*args, **kwargs)
    if has_defaults:
        bound.apply_defaults()
    return bound.args, {name: x for name, x in bound.kwargs.items() if name in kwargs}


def _is_traced(leaf: Any) -> bool:
    return type(leaf) is TracedArray and isinstance(contents(leaf), Tracer)


def _outlined_constants(tree: Tree) -> tuple[Outline, list[Array]]:
    """Plain arrays stay plain even under `jit`, as they were at the time of the call."""
    outline, values = outlined(tree, _is_traced)
    leaves = tuple(unwrap(x) if is_numeric_array(x) else x for x in outline.leaves)
    return outline._replace(leaves=leaves), list(map(stop_gradient, values))


class _BodyTrace(RecordingTrace):
    def admit(self, tracer: Tracer) -> None:
        """Inside a rule a dead tracer may have a replacement, which that rule's trace knows."""


class CallRule(CustomRule):
    """The operands are the captured tracers, the traced `nondiff_argnums`, then the arguments."""

    def __init__(self, owner: CustomFunction, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.fun, self.rules, self.mode = owner.fun, owner._rules(), grad_enabled.get()
        self.label = labelled(owner._kind, self.fun, [self.fun, *self.rules][-1])
        self.checker = Checker(self.label)
        self.places = sorted(positions(owner.nondiff_argnums, len(args), "nondiff_argnums"))
        self.fixed, constants = _outlined_constants(([args[n] for n in self.places], kwargs))
        varying = tuple(x for n, x in enumerate(args) if n not in self.places)
        # Through the sorted form, which is the one that tangents and cotangents are compared in.
        self.outline, values = outlined(varying, flatten=trees.flatten)
        self._values, self._constants = [*constants, *values], len(constants)
        self.closure = Closure(self.rules, self.fun)
        self.captured: list[Any] = []
        self._used_by_body = 0

    @property
    def start(self) -> int:
        """The number of operands that the user's rules give no derivative for."""
        return len(self.captured) + self._constants

    def bind(self) -> Tree:
        """Makes the call. A capture that no variable shows comes to light as an error."""
        values, self._values = self._values, []
        found: list[Any] = self.closure.tracers()
        capture: CapturedValueError | None = None
        while True:
            self.captured = list(found)
            if capture is not None or not all(map(is_concrete, [*found, *values])):
                self._trace_body(values, capture)
            try:
                outs = self.apply([*self.captured, *values])
                return trees.unflatten(self.checker.structure, to_user(outs))
            except CapturedValueError as error:
                is_known = any(error.tracer is x for x in self.captured)
                if error.tracer is None or (is_known and self.program is not None):
                    raise
                capture = error
                found += [] if is_known else [error.tracer]

    def _trace_body(self, values: Sequence[Array], capture: Exception | None) -> None:
        with _BodyTrace(self.label.kind) as trace:
            try:
                outs = self._run_body(*map(trace.new_input, values))
            except _NEEDS_VALUES as error:
                if capture is not None:
                    raise capture from None
                error.add_note(
                    f"Under jit, vmap and in loops, {self.label.function} itself is traced. Call "
                    "the code in it that needs plain arrays through funcgrad.callback."
                )
                raise
            self._used_by_body = len(trace.finish(outs)[1])
            for tracer in self.captured:
                trace.atom(tracer)
            self.program, self.captured = trace.finish(outs)

    def body(self, operands: Sequence[Array]) -> list[Array]:
        if self.program is not None:
            return super().body(operands)
        values = operands[len(self.captured) :]
        return isolated(self._run_body, values, self.label.function, {})

    def _run_body(self, *values: Array) -> list[Array]:
        fixed, varying, kwargs = self.arguments(values)
        with set_grad_enabled(self.mode):
            leaves, structure = trees.flatten(self.fun(*self.merged(fixed, varying), **kwargs))
        outs = [kept(value_of(x, f"a result of {self.label.function}")) for x in leaves]
        self.types = list(map(Var.like, outs))
        self.checker.expect(structure, self.types)
        return outs

    def arguments(self, values: Sequence[Array]) -> tuple[list[Any], tuple[Any, ...], Any]:
        """The user's `nondiff_argnums`, other arguments and keywords."""
        fixed, kwargs = self.fixed.fill(values[: self._constants])
        return fixed, self.outline.fill(values[self._constants :]), kwargs

    def merged(self, fixed: Sequence[Any], varying: Sequence[Any]) -> list[Any]:
        args = list(varying)
        for place, value in zip(self.places, fixed, strict=True):
            args.insert(place, value)
        return args

    def run(self, function: Any, operands: Sequence[Array], *more: Sequence[Any]) -> list[Any]:
        """`function(operands that are not captured, *more)`, in isolation and differentiably."""
        if (name := self.closure.rebound()) is not None:
            problem = (
                f"defines {self.label.rule}, which runs after the call of {self.label.function} "
                f"and reads `{name}`. That variable has been rebound in between"
            )
            fix = f"Pass it as an argument (see nondiff_argnums), or bind it: `{name}={name}`."
            raise UnsupportedError(explain(problem, fix, self.label.source))
        pairs = zip(self.captured, operands, strict=False)
        replacements = {id(tracer): value for tracer, value in pairs if tracer is not None}
        groups = [operands[len(self.captured) :], *more]

        def regrouped(*values: Any) -> Sequence[Any]:
            rest = iter(values)
            return with_grad(function, *[[next(rest) for _ in group] for group in groups])

        flat = [value for group in groups for value in group]
        return isolated(regrouped, flat, self.label.function, replacements)

    def restricted(
        self, differentiated: Sequence[Any], operands: Sequence[Array]
    ) -> CustomRule | None:
        for is_differentiated, value in zip(
            differentiated, operands[: self._used_by_body], strict=False
        ):
            if is_differentiated:
                raise captured_error(self.label.function, Var.like(value))
        if not any(differentiated[self.start :]):
            return None
        if not any(differentiated[: len(self.captured)]):
            return self
        rule = copy.copy(self)  # It may name a differentiated value, so long as it does not use it.
        rule.captured = [
            None if d else x for x, d in zip(self.captured, differentiated, strict=False)
        ]
        return rule

    def _key_of(self, value: Any) -> Hashable:
        if isinstance(value, CustomFunction):
            return value._kind, contents_key((value.fun, value._rules(), value.nondiff_argnums))
        if type(value) is TracedArray:
            held = contents(value)
            places = [n for n, tracer in enumerate(self.captured) if tracer is held]
            return (places[0], value._weak) if places else contents_key(held)
        return value if type(value) is Slot else contents_key(value)

    @functools.cached_property
    def _key(self) -> Hashable:
        variables = [value for _, value in self.closure.variables]
        held = [*self.rules, *self.fixed.leaves, *self.outline.leaves, *variables]
        layout = self.fixed.structure, self.outline.structure, *self.places
        return self.label, self.mode, layout, *map(self._key_of, held)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CallRule) and self._key == other._key


def labelled(kind: str, function: Any, rule: Any) -> Label:
    code = getattr(inspect.unwrap(getattr(rule, "func", rule)), "__code__", None)
    return Label(kind, function_name(function), function_name(rule), code and Source(code, 0))


def missing_rule(label: Label, method: str) -> Exception:
    problem = f"differentiates {label.function}, which is a {label.kind} function with no rule yet"
    return StructureError(explain(problem, f"Give it one with {label.function}.{method}."))
