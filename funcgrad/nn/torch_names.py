"""What PyTorch calls the leaves of our layers, where that is not their path."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from funcgrad import tree
from funcgrad.nn.arguments import Tree
from funcgrad.nn.module import is_module
from funcgrad.nn.normalisation import BatchNormState, WeightNorm
from funcgrad.nn.recurrent import Recurrent
from funcgrad.nn.sequential import Sequential


def torch_names(values: Tree) -> list[list[str]]:
    """For each leaf, today's name first and then any that other versions or layers have."""
    start = int(_is_model_with_statistics(values))
    return [
        [".".join(parts) or "value" for parts in _spellings(values, path, start)]
        for path in tree.flatten(values)[1].accessors()
    ]


def _is_model_with_statistics(values: Tree) -> bool:
    """PyTorch keeps BatchNorm's statistics in the model, so the two share their names."""
    if type(values) not in (tuple, list, dict):
        return False
    parts = list(values.values() if type(values) is dict else values)
    rest = [part for part in parts if not is_module(part)]
    leaves = tree.leaves(rest, lambda node: type(node) is BatchNormState)
    return len(parts) == 2 and len(rest) == 1 and all(type(x) is BatchNormState for x in leaves)


def _spellings(node: Any, path: Sequence[Any], dropped: int = 0) -> Iterator[list[str]]:
    if not path:
        yield []
        return
    name = str(getattr(path[0], "field", path[0].entry))
    if isinstance(node, WeightNorm) and name == "magnitude":
        yield from (["parametrizations", node.name, "original0"], [f"{node.name}_g"])
    elif isinstance(node, WeightNorm) and name == "layer" and path[1].entry == node.name:
        yield from (["parametrizations", node.name, "original1"], [f"{node.name}_v"])
    elif isinstance(node, Recurrent) and name in Recurrent.__annotations__:
        yield from ([f"{name}_l0"], [name])  # The latter is LSTMCell's and GRUCell's.
    else:
        is_wrapper = isinstance(node, Sequential | WeightNorm) and name in ("layers", "layer")
        for rest in _spellings(_child(node, path[0]), path[1:]):
            yield rest if dropped or is_wrapper else [name, *rest]


def _child(node: Any, step: Any) -> Any:
    if is_module(node):
        return getattr(node, step.entry)
    try:
        return step(node)
    except (AttributeError, LookupError, TypeError):  # A registered class need not say the way.
        return None
