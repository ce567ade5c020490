"""`in_axes` and `out_axes`: from pytrees to values with the mapped axis first, and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core import trees
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, describe
from funcgrad.core.trees import Structure
from funcgrad.primitives.shapes import broadcast_to, move_axis
from funcgrad.transforms.boundary.values import to_user, to_value


def _checked_axis(axis: Any, rank: int, name: Callable[[], str], option: str) -> int:
    if not hasattr(axis, "__index__") or isinstance(axis, bool) or not -rank <= axis < rank:
        problem = f"gives {option}={axis!r} for {name()}, which has {rank} axes"
        fix = "Name one of its axes, or None to leave it unmapped."
        if not rank and option == "in_axes":
            fix += " A list is a container of separate arguments: convert it with np.array."
        raise StructureError(explain(problem, fix))
    return int(axis)


def mapped_arguments(
    args: Sequence[Any], kwargs: dict[str, Any], in_axes: Any
) -> tuple[list[Any], list[bool], Structure, int]:
    """The leaves of `(args, kwargs)`, the mapped ones as values with that axis first; which they
    are; the structure; and the number of examples. Keyword arguments are mapped over axis 0."""
    prefix = tuple(in_axes) if isinstance(in_axes, list) else in_axes
    axes = trees.broadcast_prefix(prefix, trees.flatten(tuple(args))[1], "in_axes")
    leaves, structure = trees.flatten((tuple(args), kwargs))
    axes += [0] * (len(leaves) - len(axes))

    def name(place: int) -> str:
        path = trees.paths(structure)[place]
        return ("args" if path.startswith("[0]") else "kwargs") + path[3:]

    sizes = {}
    for n, axis in enumerate(axes):
        if axis is not None:
            value = to_value(leaves[n], label := lambda n=n: name(n))  # type: ignore[misc]
            leaves[n] = move_axis(value, _checked_axis(axis, value.ndim, label, "in_axes"), 0)
            sizes[n] = leaves[n].shape[0]
    if len(set(sizes.values())) != 1:
        found = ", ".join(f"{size} for {name(n)}" for n, size in sizes.items())
        problem = (
            f"maps over axes of different sizes: {found}" if sizes else "maps over no argument"
        )
        fix = "Map over axes of one size, and give in_axes=None for arguments that are shared."
        raise StructureError(explain(problem, fix))
    return leaves, [axis is not None for axis in axes], structure, next(iter(sizes.values()))


def placed_results(
    outs: Sequence[Array], mapped: Sequence[bool], size: int, structure: Structure, out_axes: Any
) -> Any:
    """The user's tree of results, each with the mapped axis where `out_axes` asks for it."""
    results = []
    axes = trees.broadcast_prefix(out_axes, structure, "out_axes")
    for n, (out, is_mapped, axis) in enumerate(zip(outs, mapped, axes, strict=True)):

        def name(n: int = n) -> str:
            return trees.paths(structure, "result")[n]

        if axis is not None:
            out = out if is_mapped else broadcast_to(out, (size, *out.shape))
            out = move_axis(out, 0, _checked_axis(axis, out.ndim, name, "out_axes"))
        elif is_mapped:
            problem = f"gives out_axes=None for {name()} ({describe(out)}), which varies by example"
            raise StructureError(explain(problem, "Give that result an axis."))
        results.append(out)
    return trees.unflatten(structure, to_user(results))
