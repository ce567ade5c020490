"""Stand-ins for SciPy's distribution objects, whose methods NumPy does not dispatch."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from scipy import stats

from funcgrad.arrays.registry import TRAITS
from funcgrad.arrays.traced_array import is_traced
from funcgrad.core.dispatch import unsupported
from funcgrad.numpy.forwarding import forwarded_function
from funcgrad.transforms.traceable.swaps import METHOD_RULES


@functools.cache
def method(distribution: str, name: str) -> Callable[..., Any]:
    """A method of SciPy's as a named function, under which its composite is registered."""
    bound = getattr(getattr(stats, distribution), name)

    def function(*args: Any, **kwargs: Any) -> Any:
        return bound(*args, **kwargs)

    METHOD_RULES[type(getattr(stats, distribution))] = functools.partial(_rule, distribution)
    function.__module__, function.__doc__ = "scipy.stats", bound.__doc__
    function.__name__ = function.__qualname__ = f"{distribution}.{name}"
    return function


@functools.cache
def _forwarded_method(distribution: str, name: str) -> Callable[..., Any]:
    function = forwarded_function(method(distribution, name))
    function.__module__ = "funcgrad.scipy.stats"  # Pickle finds it there.
    return function


def _rule(distribution: str, instance: Any, name: str) -> Callable[..., Any] | None:
    """For `traceable`, which meets SciPy's own object, or the copy that a frozen one holds."""
    original = getattr(stats, distribution)
    is_same = all(getattr(instance, x, None) == getattr(original, x, None) for x in ("a", "b"))
    has_rule = is_same and not name.startswith("_") and method(distribution, name) in TRAITS
    return _forwarded_method(distribution, name) if has_rule else None


class _Proxy:
    """Passes for `_original`, and hands it whatever is not a call of a public method."""

    _original: Any

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._original)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original, name, value)

    def __dir__(self) -> list[str]:
        return dir(self._original)


class Distribution(_Proxy):
    """Such as `norm`."""

    _name: str

    def __init__(self, name: str) -> None:
        original = getattr(stats, name)
        vars(self).update(_name=name, _original=original, __doc__=original.__doc__)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._original, name)
        is_method = inspect.ismethod(value) and not name.startswith("_") and name != "freeze"
        return _forwarded_method(self._name, name) if is_method else value

    def __call__(self, *args: Any, **kwargs: Any) -> Frozen:
        return Frozen(self._name, args, kwargs)

    freeze = __call__

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Distribution, (self._name,)


class Frozen(_Proxy):
    """Such as `norm(0, 1)`. Made outside a transform, it still takes traced points inside one."""

    _name: str
    _args: tuple[Any, ...]
    _kwargs: dict[str, Any]
    _plain: Any
    """SciPy's frozen distribution, or None if a parameter is traced."""

    def __init__(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        plain = (
            None if is_traced(*args, *kwargs.values()) else getattr(stats, name)(*args, **kwargs)
        )
        vars(self).update(_name=name, _args=args, _kwargs=kwargs, _plain=plain)

    @property
    def _original(self) -> Any:  # type: ignore[override]
        return getattr(stats, self._name) if self._plain is None else self._plain

    def __getattr__(self, name: str) -> Any:
        if self._plain is not None:
            value = getattr(self._plain, name)
            is_method = inspect.ismethod(value) and not name.startswith("_")
            return functools.partial(self._call, name) if is_method else value
        if name in ("args", "kwds"):
            return self._args if name == "args" else self._kwargs
        if name in (parameters := self._parameters()):
            return parameters[name]
        getattr(self._original, name)
        return functools.partial(self._call, name)

    def _parameters(self) -> dict[str, Any]:
        """Multivariate distributions show their parameters as attributes."""
        if isinstance(self._original, stats.rv_continuous | stats.rv_discrete):
            return {}
        return inspect.signature(self._original).bind(*self._args, **self._kwargs).arguments

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if self._plain is not None and not is_traced(*args, *kwargs.values()):
            return getattr(self._plain, name)(*args, **kwargs)
        if (function := method(self._name, name)) not in TRAITS:
            raise unsupported(function)
        options = {key: value for key, value in self._kwargs.items() if key != "seed"}
        return _forwarded_method(self._name, name)(*args, *kwargs.values(), *self._args, **options)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Frozen, (self._name, self._args, self._kwargs)
