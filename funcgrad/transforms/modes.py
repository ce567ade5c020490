"""Switching derivatives off, for a value or for a block of code."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from funcgrad.core import trees
from funcgrad.core.trace import grad_enabled
from funcgrad.core.trees import Tree
from funcgrad.numpy.cell import TracedArray, contents, wrap
from funcgrad.primitives import logic


def stop_gradient(x: Tree) -> Tree:
    """`x`, as a constant to every derivative."""
    leaves, structure = trees.flatten(x)
    stopped = [
        wrap(logic.stop_gradient(contents(leaf)), leaf._weak) if type(leaf) is TracedArray else leaf
        for leaf in leaves
    ]
    return trees.unflatten(structure, stopped)


def is_grad_enabled() -> bool:
    """Whether operations are being differentiated here, that is, outside any `no_grad`."""
    return grad_enabled.get()


@contextlib.contextmanager
def set_grad_enabled(mode: bool) -> Iterator[None]:
    """A context manager or decorator. With `mode` false, results inside it are constants."""
    token = grad_enabled.set(bool(mode))
    try:
        yield
    finally:
        grad_enabled.reset(token)


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """`set_grad_enabled(False)`, as `with no_grad():`, `@no_grad()` or `@no_grad`."""
    return set_grad_enabled(False) if function is None else set_grad_enabled(False)(function)


def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """`set_grad_enabled(True)`, which undoes an enclosing `no_grad`."""
    return set_grad_enabled(True) if function is None else set_grad_enabled(True)(function)


def with_grad(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls the function that a derivative transform was given."""
    if grad_enabled.get():
        return function(*args, **kwargs)
    with set_grad_enabled(True):
        return function(*args, **kwargs)
