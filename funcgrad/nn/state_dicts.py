"""A tree's leaves by name, out and in, as PyTorch's state dicts hold them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from funcgrad import tree
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import Array, Tree
from funcgrad.nn.naming import named_leaves
from funcgrad.nn.optimiser_state import OptimiserState
from funcgrad.nn.tensors import to_numpy
from funcgrad.nn.torch_names import torch_names

_MOST_LISTED = 20


def state_dict(tree: Tree) -> dict[str, Array]:
    """The leaves of `tree`, under the names that PyTorch gives them.

    Args:
        tree: Any pytree. A pair of a model and its BatchNorm statistics counts as one model.

    Examples:
        >>> model = nn.Sequential(nn.Linear(2, 3, key=random.key(0), bias=False), nn.BatchNorm(3))
        >>> list(nn.state_dict((model, model.init_state())))
        ['0.weight', '1.weight', '1.bias', '1.running_mean', '1.running_var']
    """
    leaves = named_leaves(tree)[0]
    return {names[0]: x for names, x in zip(_schemes(tree)[-1], leaves.values(), strict=True)}


def load_state_dict(
    like: Tree, arrays: Mapping[str, Any], *, strict: bool = True, cast: bool = False
) -> Tree:
    """`like`, with each leaf replaced by a copy of the array of the same name.

    Args:
        like: Any pytree. A pair of a model and its BatchNorm statistics counts as one model.
        arrays: NumPy's, PyTorch's or JAX's arrays, named as by `state_dict` or by `save`.
        strict: If false, extra arrays are ignored, and missing leaves stay as they are in `like`.
        cast: Converts to the dtypes of `like`, as bfloat16 or float16 weights may need.

    Examples:
        >>> layer = nn.Linear(2, 1, key=random.key(0))
        >>> nn.load_state_dict(layer, {"weight": [[1.0, 2.0]], "bias": [3.0]}, cast=True).weight
        array([[1., 2.]], dtype=float32)
    """
    if not isinstance(arrays, Mapping) or not all(isinstance(name, str) for name in arrays):
        problem = f"gives load_state_dict a {type(arrays).__name__} that is not arrays by name"
        fix = "Write load_state_dict(like, arrays). For a file, use funcgrad.nn.load(path, like)."
        raise TypeError(explain(problem, fix))
    return filled(like, arrays.keys(), lambda name: to_numpy(arrays[name]), None, strict, cast)


def filled(
    like: Tree,
    given: Collection[str],
    read: Callable[[str], tuple[np.ndarray, str]],
    file: str | None,
    strict: bool,
    cast: bool,
) -> Tree:
    """`read(name)` gives one of the `given` arrays, and the name of the dtype it was stored in."""
    (leaves, structure), given = tree.flatten(like), set(given)
    scheme = max(_schemes(like), key=lambda each: sum(not given.isdisjoint(x) for x in each))
    names = [next((name for name in each if name in given), each[0]) for each in scheme]
    # States were first saved without these counts, and then acted as if they were 0.
    is_new = [
        bool(path) and path[-1].type is OptimiserState and path[-1].entry == "skipped"
        for path in structure.accessors()
    ]
    missing = [x for x, new in zip(names, is_new, strict=True) if x not in given and not new]
    extra = [x for x in sorted(given - set(names)) if x.split(".")[-1] != "num_batches_tracked"]
    if strict and (missing or extra):
        raise _mismatch(file, sorted(missing), extra)
    if missing and given.isdisjoint(names):
        warnings.warn(str(_mismatch(file, sorted(missing), extra)), stacklevel=3)
    for n, name in enumerate(names):
        if name in given:
            leaves[n] = _fitted(*read(name), leaves[n], f"{name} from {file or 'a dict'}", cast)
        elif is_new[n] and name.removesuffix("skipped") + "step" in given:
            leaves[n] = np.zeros_like(leaves[n])
    return tree.unflatten(structure, leaves)


def _schemes(values: Tree) -> list[list[list[str]]]:
    """The names that each leaf may have: by its path, and PyTorch's unless two would share one."""
    paths, torch = [[name] for name in named_leaves(values)[0]], torch_names(values)
    return [paths, torch] if len({names[0] for names in torch}) == len(torch) else [paths]


def _fitted(array: np.ndarray, stored: str, like: Any, what: str, cast: bool) -> Any:
    wanted = like if hasattr(like, "dtype") else np.asarray(like)
    can_cast = array.dtype.kind in "biufc" and np.can_cast(array.dtype, wanted.dtype, "same_kind")
    if array.shape != wanted.shape or not (stored == wanted.dtype.name or (cast and can_cast)):
        problem = (
            f"loads {what}, where it is {stored} of shape {array.shape}, "
            f"but `like` has {wanted.dtype} of shape {wanted.shape}"
        )
        fix = "Build `like` with the sizes and dtypes saved."
        if array.shape == wanted.shape and can_cast:
            fix = "Pass cast=True to convert it, or build `like` with that dtype."
        elif array.shape[::-1] == wanted.shape != array.shape:
            fix = "Transpose it, if it comes from a layer that keeps its weight as (in, out)."
        raise StructureError(explain(problem, fix))
    with np.errstate(over="ignore"):
        own = np.array(array, wanted.dtype, order="C")
    if not np.can_cast(array.dtype, own.dtype):
        is_integer = own.dtype.kind in "iu"
        if np.any(own != array if is_integer else np.isfinite(own) != np.isfinite(array)):
            problem = f"loads {what}, whose values do not all fit in {own.dtype}"
            raise OverflowError(explain(problem, "Build `like` with a wider dtype."))
    if type(like) in (bool, int, float, complex):
        return own.item()
    return own[()] if isinstance(like, np.generic) else own


def _mismatch(file: str | None, missing: list[str], extra: list[str]) -> Exception:
    def listed(names: list[str]) -> str:
        more = len(names) - _MOST_LISTED
        return ", ".join(names[:_MOST_LISTED]) + f" and {more} more" * (more > 0)

    problems = [f"the {'file' if file else 'dict'} lacks {listed(missing)} (missing)"] * bool(
        missing
    )
    problems += [f"`like` lacks {listed(extra)} (extra)"] * bool(extra)
    fix = "Give `like` the structure of the saved tree, or pass strict=False to load what matches."
    if any(name.endswith("running_mean") for name in extra):
        fix += " For BatchNorm's statistics, load the pair (model, model.init_state())."
    return StructureError(explain(f"loads {file or 'a dict'}, but {', and '.join(problems)}", fix))
