"""`Sequential`: a chain of layers, which hands out keys, state and the training flag."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from funcgrad import random
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import Array
from funcgrad.nn.module import Module, is_module


class Sequential(Module):
    """Applies modules and functions in turn. Give them as arguments or as one list.

    A module whose `__call__` has a `key` parameter gets a key of its own, and one with `training`
    gets that. If some have an `init_state`, call with `state` and receive `(output, state)`.

    Args:
        *layers: Modules and functions, in the order in which they apply.

    Examples:
        >>> nn.Sequential(nn.Linear(3, 5, key=random.key(0)), nn.relu)(np.ones(3)).shape
        (5,)
    """

    layers: list[Any]

    def __init__(self, *layers: Any) -> None:
        is_list = len(layers) == 1 and isinstance(layers[0], list | tuple)
        self.layers = list(layers[0] if is_list else layers)
        for layer in self.layers:
            if not callable(layer) or isinstance(layer, type):
                fix = "Give functions and built modules, such as relu and Linear(3, 4, key=key)."
                raise TypeError(explain(f"gives Sequential {layer!r} as a layer", fix))

    def init_state(self) -> tuple[Any, ...]:
        """The first state of each layer, and None for those that have none."""
        return tuple(layer.init_state() if _has_state(layer) else None for layer in self.layers)

    def __call__(
        self, x: Array, state: Any = None, *, key: Array = None, training: bool = True
    ) -> Any:
        """The output, or with a `state`, the output and the state for the next call."""
        self._require_state(state)
        keys = [None] * len(self) if key is None else random.split(key, len(self))
        states = [None] * len(self) if state is None else list(state)
        for place, layer in enumerate(self.layers):
            offered = {"key": keys[place], "training": training}
            options = {name: offered[name] for name in _options(layer.__class__)}
            if _has_state(layer):
                x, states[place] = layer(x, states[place], **options)
            else:
                x = layer(x, **options)
        return x if state is None else (x, tuple(states))

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __len__(self) -> int:
        return len(self.layers)

    def _require_state(self, state: Any) -> None:
        if state is None and not _has_state(self):
            return
        if not isinstance(state, tuple | list) or len(state) != len(self):
            problem = "calls a Sequential without the state of its layers"
            fix = "Write y, state = model(x, state), starting from model.init_state(). Name key=."
            raise StructureError(explain(problem, fix))


def _has_state(layer: Any) -> bool:
    if isinstance(layer, Sequential):
        return any(map(_has_state, layer.layers))
    return is_module(layer) and hasattr(layer, "init_state")


@functools.lru_cache(maxsize=256)
def _options(kind: type) -> list[str]:
    if not issubclass(kind, Module):
        return []
    parameters = inspect.signature(kind.__call__).parameters
    return [name for name in ("key", "training") if name in parameters]
