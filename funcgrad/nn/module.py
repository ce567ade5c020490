"""`Module`: a frozen dataclass that is a pytree of its arrays."""

from __future__ import annotations

import abc
import dataclasses
import functools
import inspect
from collections.abc import Sequence
from typing import Any, Self, TypeVar, dataclass_transform

from funcgrad import stop_gradient, tree
from funcgrad.core.errors import explain
from funcgrad.nn.arguments import Tree
from funcgrad.nn.describing import describe
from funcgrad.nn.layout import Layout
from funcgrad.nn.tensors import is_tensor_weight, to_numpy
from funcgrad.transforms.derivatives.arguments import trainable

Model = TypeVar("Model", bound="Module")


class _SealedAfterInit(abc.ABCMeta):
    @property
    def __signature__(cls) -> inspect.Signature:
        """That of `__init__`, which `__call__` below would otherwise hide from `help`."""
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        parameters = list(signature.parameters.values())[1:]
        return signature.replace(parameters=parameters, return_annotation=signature.empty)

    def __setattr__(cls, name: str, value: Any) -> None:
        # A redundant `@dataclass(frozen=True)` would add guards that stop `__init__` too.
        if name not in ("__setattr__", "__delattr__"):
            super().__setattr__(name, value)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        module = super().__call__(*args, **kwargs)
        declared = [field.name for field in getattr(cls, "_declared", ())]
        if missing := [name for name in declared if not hasattr(module, name)]:
            problem = f"builds a {cls.__name__} whose __init__ does not set `{missing[0]}`"
            raise TypeError(explain(problem, f"Assign self.{missing[0]}, or give it a default."))
        fields = {name: getattr(module, name) for name in [*declared, *vars(module)]}
        return _sealed(module, fields, frozenset())


@dataclass_transform(eq_default=False)
class Module(metaclass=_SealedAfterInit):
    """The base class of layers and models.

    Annotate the fields as in a dataclass, and assign them in `__init__` or let one be generated.
    After that the module cannot change. Arrays and modules, alone or in lists, tuples and dicts,
    are its parameters. All other values are static.

    Examples:
        >>> class Scale(nn.Module):
        ...     factor: np.ndarray
        ...
        ...     def __call__(self, x):
        ...         return self.factor * x
        >>> fg.grad(lambda model: model(3.0).sum())(Scale(np.ones(2))).factor
        array([3., 3.])
    """

    __slots__ = ("__dict__", "__weakref__", "_layout")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        kind: Any = cls
        kind._has_own_init = "__init__" in vars(cls) or getattr(cls, "_has_own_init", False)
        dataclasses.dataclass(kind, init=not kind._has_own_init, eq=False, repr=False)  # type: ignore[call-overload]
        kind._declared = dataclasses.fields(kind)
        tree.register_node(cls, _split, functools.partial(_join, cls))

    def replace(self, /, **changes: Any) -> Self:
        """A copy with new values for some fields. `__init__` does not run."""
        _require_fields(self, list(changes), layout_of(self).names)
        return _sealed(object.__new__(type(self)), _fields(self) | changes, layout_of(self).frozen)

    __replace__ = replace

    def _trainable_leaves(self) -> list[bool]:
        children, layout, names = _split(self)
        pairs = zip(names, map(trainable, children), strict=True)
        return [flag and name not in layout.frozen for name, flags in pairs for flag in flags]

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_layout"):
            raise _immutable(self, name)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        raise _immutable(self, name)

    def __reduce__(self) -> Any:
        return _copied, (type(self), _fields(self), layout_of(self).frozen)

    def __repr__(self) -> str:
        if not hasattr(self, "_layout"):
            return object.__repr__(self)
        return describe(self, _shown_fields, trainable(self))


def freeze(module: Model, *names: str) -> Model:
    """A copy in which the named fields, or all of them, are not trained.

    Their gradients are zero and optimisers leave them as they are, weight decay notwithstanding.
    They may hold integers and booleans.

    Args:
        module: The module.
        *names: The fields to freeze.

    Examples:
        >>> layer = nn.freeze(nn.Linear(2, 1, key=random.key(0)), "bias")
        >>> fg.grad(lambda layer: layer(np.ones(2)).sum())(layer).bias
        array([0.], dtype=float32)
    """
    layout = layout_of(module)
    _require_fields(module, names, layout.children)
    frozen = layout.frozen.union(names or layout.children)
    return _sealed(object.__new__(type(module)), _fields(module), frozen)


def unfreeze(model: Tree) -> Tree:
    """A copy in which nothing is frozen, at any depth.

    Args:
        model: A module, or a pytree of them.

    Examples:
        >>> layer = nn.unfreeze(nn.freeze(nn.Linear(2, 1, key=random.key(0))))
        >>> fg.grad(lambda layer: layer(np.ones(2)).sum())(layer).bias
        array([1.], dtype=float32)
    """

    def thaw(node: Any) -> Any:
        if not is_module(node):
            return node
        fields = _fields(node) | {
            name: unfreeze(getattr(node, name)) for name in layout_of(node).children
        }
        return _sealed(object.__new__(type(node)), fields, frozenset())

    return tree.map(thaw, model, is_leaf=is_module)


def is_module(value: Any) -> bool:
    return _SealedAfterInit in type(type(value)).__mro__


def layout_of(module: Any) -> Layout:
    try:
        return module._layout
    except AttributeError:
        if is_module(module):
            problem = f"uses a {type(module).__name__} as a tree before its __init__ has ended"
            raise TypeError(explain(problem, "Pass its fields one by one instead.")) from None
        problem = f"gives a {type(module).__name__} where a Module is needed"
        fix = "To freeze an array, name its field: freeze(module, 'weight')."
        raise TypeError(explain(problem, fix)) from None


def _fields(module: Module) -> dict[str, Any]:
    return {name: vars(module)[name] for name in layout_of(module).names}


def _sealed(module: Any, fields: dict[str, Any], frozen: frozenset[str]) -> Any:
    for name, value in fields.items():
        if any(map(is_tensor_weight, tree.leaves(value, is_module))):
            fields[name] = tree.map(_as_weight, value, is_leaf=is_module)
    return _filled(module, fields, Layout(fields, frozen, is_module))


def _as_weight(leaf: Any) -> Any:
    """A PyTorch tensor as an array. JAX's arrays work as they are, and stay on their device."""
    return to_numpy(leaf)[0].copy() if is_tensor_weight(leaf) else leaf


def _filled(module: Any, fields: dict[str, Any], layout: Layout) -> Any:
    for name in layout.frozen:
        fields[name] = stop_gradient(fields[name])
    module.__dict__.update(fields)
    object.__setattr__(module, "_layout", layout)
    return module


def _copied(cls: type, fields: dict[str, Any], frozen: frozenset[str]) -> Any:
    return _sealed(object.__new__(cls), fields, frozen)


def _split(module: Module) -> Any:
    layout = layout_of(module)
    return layout.split(module.__dict__), layout, layout.children


def _join(cls: type, layout: Layout, children: Sequence[Any]) -> Any:
    return _filled(object.__new__(cls), layout.join(children), layout)


def _shown_fields(value: Any) -> list[tuple[str, Any]] | None:
    if not is_module(value):
        return None
    frozen = layout_of(value).frozen
    return [(f"frozen {name}" if name in frozen else name, x) for name, x in _fields(value).items()]


def _require_fields(module: Module, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            problem = f"names the field `{name}` of a {type(module).__name__}"
            raise TypeError(explain(problem, f"Choose among: {', '.join(known)}."))


def _immutable(module: Module, name: str) -> Exception:
    problem = f"changes `{name}` of a {type(module).__name__}, but modules are immutable"
    fix = f"Make a new one: module = module.replace({name}=value)."
    return dataclasses.FrozenInstanceError(explain(problem, fix))
