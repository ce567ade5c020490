"""Switching derivatives off, for a value or for a block of code."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, overload

from funcgrad.arrays.traced_array import TracedArray, contents, wrap
from funcgrad.core import trees
from funcgrad.core.call_types import Parameters, Result
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.trace import grad_enabled
from funcgrad.core.trees import Tree
from funcgrad.primitives import logic
from funcgrad.transforms.boundary.values import is_plain, named_after

_earlier_modes: ContextVar[tuple[bool, ...]] = ContextVar("earlier_modes", default=())


def stop_gradient(x: Tree) -> Tree:
    """A copy of `x` that is a constant to every derivative.

    Args:
        x: An array, a number or a pytree of them.

    Examples:
        >>> print(fg.grad(lambda x: x * fg.stop_gradient(x))(3.0))
        3.0
    """

    def stopped(leaf: Any) -> Any:
        if type(leaf) is TracedArray:
            return wrap(logic.stop_gradient(contents(leaf)), leaf._weak, leaf._ordered)
        return leaf.copy("K") if is_plain(leaf) else leaf

    leaves, structure = trees.flatten(x)
    return trees.unflatten(structure, map(stopped, leaves))


def is_grad_enabled() -> bool:
    """Whether operations are being differentiated here, that is, outside any `no_grad`.

    Examples:
        >>> fg.is_grad_enabled(), fg.no_grad(fg.is_grad_enabled)()
        (True, False)
    """
    return grad_enabled.get()


class GradMode:
    """The earlier modes are kept outside it, so it may be reused, nested and shared by threads."""

    def __init__(self, mode: bool) -> None:
        self._mode, self._is_used = mode, False

    def __del__(self) -> None:
        # In PyTorch the bare call switches the mode, so people write it and expect that.
        if not self._is_used:
            fix = "It has no effect alone: put it after `with`, or use it as a decorator."
            warnings.warn(explain("makes a grad mode and drops it", fix), stacklevel=2)

    def __enter__(self) -> None:
        self._is_used = True
        _earlier_modes.set((*_earlier_modes.get(), grad_enabled.get()))
        grad_enabled.set(self._mode)

    def __exit__(self, *_: object) -> None:
        *earlier, last = _earlier_modes.get()
        _earlier_modes.set(tuple(earlier))
        grad_enabled.set(last)

    def __call__(self, function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        self._is_used = True
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            problem = "sets the grad mode of a generator or coroutine, which runs after its call"
            fix = "Put `with funcgrad.no_grad():` around the work between its pauses."
            raise UnsupportedError(explain(problem, fix))

        @named_after(function, "enable_grad" if self._mode else "no_grad")
        def in_mode(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return in_mode


def set_grad_enabled(mode: bool) -> GradMode:
    """A context manager or decorator. With `mode` false, results inside it are constants.

    Args:
        mode: Whether the operations inside are differentiated.

    Examples:
        >>> square = fg.set_grad_enabled(False)(np.square)
        >>> print(fg.grad(lambda x: square(x) + x)(3.0))
        1.0
    """
    return GradMode(bool(mode))


@overload
def no_grad(function: None = None) -> GradMode: ...
@overload
def no_grad(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """`set_grad_enabled(False)`, as `with no_grad():`, `@no_grad()` or `@no_grad`.

    Args:
        function: The function to decorate, if any.

    Examples:
        >>> def f(x):
        ...     with fg.no_grad():
        ...         scale = 2 * x
        ...     return scale * x
        >>> print(fg.grad(f)(3.0))
        6.0
    """
    return GradMode(False) if function is None else GradMode(False)(function)


@overload
def enable_grad(function: None = None) -> GradMode: ...
@overload
def enable_grad(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]: ...
def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """`set_grad_enabled(True)`, which undoes an enclosing `no_grad`.

    Args:
        function: The function to decorate, if any.

    Examples:
        >>> with fg.no_grad(), fg.enable_grad():
        ...     fg.is_grad_enabled()
        True
    """
    return GradMode(True) if function is None else GradMode(True)(function)


def with_grad(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls the function that a derivative transform was given."""
    if grad_enabled.get():
        return function(*args, **kwargs)
    with GradMode(True):
        return function(*args, **kwargs)
