"""`jit` and `make_ir`: trace once for each signature, and again when what it read changes."""

from __future__ import annotations

import functools
import operator
import sys
import warnings
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any, Concatenate, Generic, Self, overload

import numpy as np

from funcgrad.compiler.xla.devices import find_device
from funcgrad.core.call_types import Later, Parameters, Result
from funcgrad.core.errors import RetraceWarning, explain
from funcgrad.core.ir import Array, Program
from funcgrad.core.trace import current_trace, grad_enabled, latest_trace
from funcgrad.core.tracebacks import shorten
from funcgrad.transforms.boundary.values import argument_paths, function_name, named_after
from funcgrad.transforms.jit.paths import PathError
from funcgrad.transforms.jit.signatures import Signature, Static, sort_arguments, static_parameters
from funcgrad.transforms.jit.tracing import Traced, Untraceable, trace_call, uncompiled
from funcgrad.transforms.jit.variants import Variants, is_observable, run_path

_KEPT_SIGNATURES = 256
_NDARRAY = np.ndarray  # Quicker to reach from here, on the path of every call.
_RETRACES_TO_WARN = {"changed": 10, "static": 20, "shape": 100}


class Lowered:
    """What `jit(f).lower(*args)` gives: the stages between the function and its machine code."""

    def __init__(self, traced: Traced) -> None:
        self._compiled, self._report = traced.compiled, traced.report

    @property
    def report(self) -> str:
        """For `traceable` code: each loop that was unrolled and each guard, with its line and the
        reason. It is empty if everything was converted."""
        return self._report

    @property
    def program(self) -> Program:
        """The traced program."""
        return self._compiled.program

    @property
    def llvm(self) -> str:
        """The optimised LLVM IR, or with a `device`, XLA's optimised HLO."""
        return self._compiled.executable.llvm

    @property
    def callbacks(self) -> list[str]:
        """The operations that are not compiled, and call back to Python each time that they run."""
        return list(self._compiled.executable.callbacks)


class Jitted(Generic[Parameters, Result]):
    """A function compiled by `jit`."""

    def __init__(
        self,
        function: Callable[Parameters, Result],
        argnums: Any,
        argnames: Any,
        device: Any = None,
        cache: bool = False,
    ) -> None:
        named_after(function, "jit")(self)
        self._function, self._device = function, find_device(device)
        self._cache = cache
        self._numbers, self._names = static_parameters(function, argnums, argnames)
        self._traced: dict[Signature, Variants] = {}
        self._direct: dict[Hashable, tuple[Callable[..., Any], Traced, bool]] = {}
        """By the types of plain arrays: the code, its trace, and whether it gives one array."""
        self._retraces = dict.fromkeys(_RETRACES_TO_WARN, 0)

    def __call__(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        key: Any = None
        if not kwargs and latest_trace() is None and grad_enabled.get():
            # The commonest call, on arrays alone, skips the pytrees.
            key = ()
            for x in args:
                if type(x) is not _NDARRAY:
                    key = None
                    break
                key += (x.shape, x.dtype)
            else:
                if (direct := self._direct.get(key)) is not None:
                    run, traced, is_single = direct
                    if traced.watch.changed() is None:
                        try:
                            return run(args)[0] if is_single else traced.result(run(args))
                        except PathError:
                            pass
        try:
            signature, values, variants = self._lookup(args, kwargs)
            others = list(self._traced.values()) if variants.calls_back else ()
            valid = others and [x for x in others if not x.changed()]
            if (path := variants.unguarded(values)) is not None:
                result = run_path(path, values)
            else:
                trace = functools.partial(self._trace, signature, values, variants)
                plain = functools.partial(uncompiled, self._function, args, kwargs)
                result = variants.run(values, trace, plain)
        except Exception as error:
            if current_trace.get() is None:
                shorten(error)
            raise
        if variants.calls_back:
            for path in (path for each in (variants, *valid) for path in each.paths):
                path.watch.renew()  # What a callback changes, it reads afresh each time.
            return result
        is_as_given = key is not None and all(map(operator.is_, args, values))
        if is_as_given and variants.paths and len(self._direct) < _KEPT_SIGNATURES:
            traced = variants.paths[0]
            has_probe = traced.can_fail and is_observable(traced.compiled.program)
            if not has_probe and traced.layouts is None:
                is_single = traced.structure.is_leaf() and not traced.static_results
                self._direct[key] = traced.compiled.executable.run, traced, is_single
        return result

    @property
    def _has_static_arguments(self) -> bool:
        return bool(self._numbers or self._names)

    def _of(self, function: Callable[..., Any]) -> Jitted:
        """Another function, with the same options."""
        return Jitted(function, tuple(self._numbers), tuple(self._names), self._device, self._cache)

    def lower(self, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Lowered:
        """Traces for these arguments without running."""
        signature, values, variants = self._lookup(args, kwargs)
        if variants.paths and not variants.paths[0].can_fail:
            return Lowered(variants.paths[0])
        traced = _or_its_error(lambda: self._trace(signature, values, variants))
        if not variants.paths:
            variants.keep(traced)
        return Lowered(traced)

    def _lookup(self, args: Any, kwargs: Any) -> tuple[Signature, list[Array], Variants]:
        """The signature of these arguments, their values, and its programs that are still valid."""
        on_device = self._device is not None
        signature, values = sort_arguments(args, kwargs, self._numbers, self._names, on_device)
        variants = self._traced.get(signature)
        if variants is None or (name := variants.changed()) is not None:
            if variants is not None:
                self._count_retrace("changed", f"`{name}`, which it reads, has changed")
            elif earlier := [key for key, each in list(self._traced.items()) if each.paths]:
                is_static, change = signature.difference(earlier[-1])
                self._count_retrace("static" if is_static else "shape", change)
            variants = Variants()
        return signature, values, variants

    def _trace(self, signature: Signature, values: list[Array], variants: Variants) -> Traced:
        kept = [pair for pair in list(self._traced.items()) if pair[1].changed() is None]
        if len(kept) != len(self._traced) or len(kept) >= _KEPT_SIGNATURES:
            self._traced, self._direct = dict(kept[1 - _KEPT_SIGNATURES :]), {}
        self._traced[signature] = variants
        traced = trace_call(self._function, signature, values, variants.doubts, "jit", self._device)
        traced.compiled.cache = self._cache
        for other in (path for _, each in kept for path in each.paths):
            other.watch.renew()  # A counter that the function itself advances is no change.
        return traced

    def _count_retrace(self, kind: str, cause: str) -> None:
        self._retraces[kind] += 1
        if self._retraces[kind] == _RETRACES_TO_WARN[kind]:
            problem = (
                f"has made jit compile {function_name(self._function)} again "
                f"{self._retraces[kind]} times, now because {cause}"
            )
            fix = "Pass what changes as an ordinary argument, and pad arrays to a few shapes."
            warnings.warn(explain(problem, fix), RetraceWarning, stacklevel=4)

    @overload
    def __get__(self, instance: None, owner: Any = None) -> Self: ...
    @overload
    def __get__(
        self: Jitted[Concatenate[Any, Later], Result], instance: object, owner: Any = None
    ) -> Callable[Later, Result]: ...
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        if _is_importable(self):
            return self.__qualname__  # type: ignore[attr-defined]
        return Jitted, (
            self._function,
            tuple(self._numbers),
            tuple(self._names),
            self._device,
            self._cache,
        )

    def __repr__(self) -> str:
        return f"jit({function_name(self._function)})"


def _or_its_error(trace: Callable[[], Traced]) -> Traced:
    try:
        return trace()
    except Untraceable as wrapped:
        error: Any = wrapped.__cause__
    raise error


def _is_importable(jitted: Any) -> bool:
    """Whether `@jit` has taken its function's name, so that pickle could not find the original."""
    module = sys.modules.get(jitted.__module__)
    is_found = getattr(module, getattr(jitted, "__qualname__", ""), None) is jitted
    return is_found and jitted.__module__ != "__main__"


@overload
def jit(
    fun: Callable[Parameters, Result],
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    device: Any = None,
    cache: bool = False,
) -> Jitted[Parameters, Result]: ...
@overload
def jit(
    fun: None = None,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    device: Any = None,
    cache: bool = False,
) -> Callable[[Callable[Parameters, Result]], Jitted[Parameters, Result]]: ...
def jit(
    fun: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Sequence[str] | None = None,
    device: Any = None,
    cache: bool = False,
) -> Any:
    """`fun`, compiled to machine code for each combination of shapes, dtypes and static values.

    Python runs once for each. Inside `traceable`, its loops and branches are compiled as such;
    elsewhere loops unroll, and branches may not depend on traced values.
    Booleans, strings, functions and None are always static.

    Args:
        fun: The function to compile. Without it, `jit` returns a decorator.
        static_argnums: The positions of arguments that reach `fun` as they are. They must be
            hashable.
        static_argnames: The same, by name.
        device: None or "cpu" for funcgrad's own compiler. With "gpu" or a `jax.Device`, XLA
            compiles it, and JAX arrays stay on the device.
        cache: Keep our own machine code on disk, for later runs and other processes.

    Examples:
        >>> fg.jit(lambda x, n: x[:n] ** 2, static_argnums=1)(np.arange(5.0), 3)
        array([0., 1., 4.])
    """
    if fun is None:
        return functools.partial(
            jit,
            static_argnums=static_argnums,
            static_argnames=static_argnames,
            device=device,
            cache=cache,
        )
    return Jitted(fun, static_argnums, static_argnames, device, cache)


def make_ir(
    fun: Callable[Parameters, Any], static_argnums: int | Sequence[int] | None = None
) -> Callable[Parameters, Program]:
    """`make_ir(f)(*args)` is the program that `f` traces to. It prints, and has a `len`.

    Args:
        fun: The function to trace.
        static_argnums: As for `jit`.

    Examples:
        >>> len(fg.make_ir(lambda x: np.sin(x) * x)(1.0))
        2
    """
    named = named_after(fun, "make_ir")
    static = static_parameters(fun, static_argnums, None)

    @named
    def program(*args: Any, **kwargs: Any) -> Program:
        signature, values = sort_arguments(args, kwargs, *static)
        traced = _or_its_error(lambda: trace_call(fun, signature, values, {}, "make_ir"))
        found = traced.compiled.program
        paths = argument_paths(fun, *signature.structure.unflatten([0] * len(signature.leaves)))
        pairs = zip(paths, signature.leaves, strict=True)
        found.input_names = [path for path, leaf in pairs if type(leaf) is not Static]
        return found

    return program
