"""k-d trees of traced points. SciPy searches on the values, and distances are measured again."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import spatial

from funcgrad.arrays.registry import unsupported_option
from funcgrad.arrays.traced_array import is_traced, unwrap, wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Var
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.interpreters.segments import is_concrete
from funcgrad.primitives.casts import cast
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import asarray
from funcgrad.scipy._stand_ins import TracedObject, replace_class
from funcgrad.transforms.boundary.values import read_only
from funcgrad.transforms.callbacks import callback

_FIXED_SIZE = "The size of the result depends on them. Use the query method, or leave jit out."


def _points(given: Any) -> Array:
    points = asarray(unwrap(given))
    if points.dtype.kind == "c":
        raise TypeError(explain("gives a k-d tree complex points", "Stack their two parts."))
    return cast(points, np.float64)


def _plain(given: Any) -> Any:
    """A tree or an array as SciPy takes it."""
    if isinstance(given, _TracedTree):
        return given._searched()
    if type(given) is tuple:
        return tuple(map(_plain, given))
    if not is_traced(given):
        return given
    return np.array(concrete(asarray(unwrap(given)), "searches among traced points", _FIXED_SIZE))


def _distances(first: Array, second: Array, p: float, box: Array | None) -> Array:
    gaps = first - second
    if box is not None:  # A side of 0 is one that does not wrap around.
        gaps = gaps - box * np.round(gaps / np.where(box > 0, box, np.inf))
    return np.linalg.norm(gaps, p, axis=-1)


def _search(tree: Any, data: Any, built: Any, x: Any, **options: Any) -> Any:
    """`tree` is one of SciPy's, or its class."""
    return (tree(data, **built) if isinstance(tree, type) else tree).query(x, **options)[1]


class _TracedTree(TracedObject):
    """Holds its points, and builds SciPy's tree when a search first needs it."""

    def __init__(self, data: Any, *args: Any, **kwargs: Any) -> None:
        names = ("leafsize", "compact_nodes", "copy_data", "balanced_tree", "boxsize")
        self._built = dict(zip(names, args, strict=False)) | kwargs
        self._data, self._box, self._tree = _points(data), None, None
        if self._data.ndim != 2:
            problem = f"builds a k-d tree from an array of shape {self._data.shape}"
            raise StructureError(explain(problem, "Give a matrix, with a point in each row."))
        self.n, self.m = self._data.shape
        if self._built.get("boxsize") is not None:
            self._box = np.broadcast_to(_points(self._built["boxsize"]), (self.m,))
            self._built["boxsize"] = wrap(stop_gradient(self._box))

    data = property(lambda self: read_only(self._data))
    boxsize = property(lambda self: wrap(self._box))
    maxes = property(lambda self: wrap(np.max(self._data, 0)))
    mins = property(lambda self: wrap(np.min(self._data, 0)))
    indices = property(lambda self: self._searched().indices)

    def _searched(self) -> Any:
        if self._tree is None:
            built = {name: _plain(option) for name, option in self._built.items()}
            self._tree = self._kind(np.array(_plain(self.data)), **built)
        return self._tree

    def _nearest(self, x: Array, bound: Array, **options: Any) -> Array:
        """The indices of the neighbours, also where values are unknown."""
        if all(map(is_concrete, [x, bound, self._data, self._box])):
            options["distance_upper_bound"] = _plain(wrap(bound))
            return self._searched().query(_plain(wrap(x)), **options)[1]
        like = Var((*x.shape[:-1], len(options["k"])), np.dtype(np.intp))
        x, options["distance_upper_bound"] = wrap(stop_gradient(x)), wrap(stop_gradient(bound))
        if isinstance(self._data, Tracer) or isinstance(self._box, Tracer):
            tree = self._kind, wrap(stop_gradient(self._data)), self._built
        else:
            tree = self._searched(), None, {}
        return asarray(unwrap(callback(_search, like, *tree, x, **options)))

    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: Any = np.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        x, data = _points(x), self._data
        if x.shape[-1:] != data.shape[1:]:
            problem = f"looks for points of shape {x.shape} among points of shape {data.shape}"
            raise StructureError(explain(problem, "Give both the same last axis."))
        ranks = list(range(1, k + 1)) if np.ndim(k) == 0 else [int(rank) for rank in k]
        bound = _points(distance_upper_bound)
        indices = self._nearest(x, bound, k=ranks, eps=eps, p=p, workers=workers)
        # SciPy marks a missing neighbour by an index past the end, and an infinite distance.
        found = gather(data, np.minimum(indices, len(data) - 1))
        distances = _distances(x[..., None, :], found, p, self._box)
        distances = np.where(indices < len(data), distances, np.inf)
        if np.ndim(k) == 0 and k == 1:
            distances, indices = distances[..., 0], indices[..., 0]
        return wrap(distances), wrap(indices) if isinstance(indices, Tracer) else indices[()]

    def _discrete(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """A method whose result is indices or counts, and so has no derivative."""
        if is_traced(kwargs.get("weights"), *args[3:4] * (name == "count_neighbors")):
            raise unsupported_option(spatial.KDTree, "traced weights", "Sum them over the pairs.")
        options = {key: _plain(option) for key, option in kwargs.items()}
        return getattr(self._searched(), name)(*map(_plain, args), **options)

    query_ball_point = functools.partialmethod(_discrete, "query_ball_point")
    query_ball_tree = functools.partialmethod(_discrete, "query_ball_tree")
    query_pairs = functools.partialmethod(_discrete, "query_pairs")
    count_neighbors = functools.partialmethod(_discrete, "count_neighbors")


def _converted(tree: Any) -> _TracedTree:
    ours = _TracedTree(tree.data, boxsize=tree.boxsize)
    ours._tree = tree
    return ours


_METHODS = "query query_ball_point query_ball_tree query_pairs count_neighbors"
for _kind in (spatial.cKDTree, spatial.KDTree):
    _traced = type("TracedTree", (_TracedTree,), {"_kind": _kind})
    replace_class(_kind, "funcgrad.scipy.spatial", _traced, _converted, _METHODS)
