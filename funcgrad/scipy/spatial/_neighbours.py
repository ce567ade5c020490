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
from funcgrad.core.tracer import concrete
from funcgrad.interpreters.segments import is_concrete
from funcgrad.numpy.forwarding import StandIn, replace
from funcgrad.primitives.casts import cast
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.callbacks import callback

_FIXED_SIZE = "The size of the result depends on them. Use the query method, or leave jit out."


def _points(given: Any) -> Array:
    points = asarray(unwrap(given))
    if points.dtype.kind == "c":
        raise TypeError(explain("gives a k-d tree complex points", "Stack their two parts."))
    return cast(points, np.float64)


def _plain(given: Any) -> Any:
    """A tree or an array as SciPy takes it."""
    if type(given) is _TracedTree:
        return given.searched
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


def _search(kind: type, data: Any, built: Any, x: Any, **options: Any) -> Any:
    return kind(data, **built).query(x, **options)


class _Queries:
    """What a tree of plain points shares with one of traced points."""

    data: Any
    boxsize: Any

    def _nearest(self, x: Array, options: dict[str, Any]) -> Any:
        """The indices of the neighbours, by a call that also works where values are unknown."""
        raise NotImplementedError

    def _query(self, x: Any, k: Any, p: float, **options: Any) -> tuple[Any, Any]:
        x, data = _points(x), _points(self.data)
        if x.shape[-1:] != data.shape[1:]:
            problem = f"looks for points of shape {x.shape} among points of shape {data.shape}"
            raise StructureError(explain(problem, "Give both the same last axis."))
        ranks = list(range(1, k + 1)) if np.ndim(k) == 0 else [int(rank) for rank in k]
        indices = asarray(unwrap(self._nearest(x, options | {"k": ranks, "p": p})))
        # SciPy marks a missing neighbour by an index past the end, and an infinite distance.
        found = gather(np.pad(data, ((0, 1), (0, 0))), indices)
        box = None if self.boxsize is None else _points(self.boxsize)
        distances = _distances(x[..., None, :], found, p, box)
        distances = np.where(indices < len(data), distances, np.inf)
        if np.ndim(k) == 0 and k == 1:
            distances, indices = distances[..., 0], indices[..., 0]
        if is_concrete(indices):
            return wrap(distances), np.array(indices)[()]
        return wrap(distances), wrap(indices)

    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: Any = np.inf,
        workers: int = 1,
    ) -> tuple[Any, Any]:
        if type(self) is not _TracedTree and not is_traced(x, distance_upper_bound):
            return super().query(x, k, eps, p, distance_upper_bound, workers)  # type: ignore[misc]
        bound = wrap(stop_gradient(_points(distance_upper_bound)))
        return self._query(x, k, p, eps=eps, distance_upper_bound=bound, workers=workers)

    def _discrete(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """A method whose result is indices or counts, and so has no derivative."""
        if is_traced(kwargs.get("weights"), *args[3:4] * (name == "count_neighbors")):
            raise unsupported_option(spatial.KDTree, "traced weights", "Sum them over the pairs.")
        method = getattr(spatial.cKDTree, name)
        return method(_plain(self), *map(_plain, args), **{k: _plain(x) for k, x in kwargs.items()})

    query_ball_point = functools.partialmethod(_discrete, "query_ball_point")
    query_ball_tree = functools.partialmethod(_discrete, "query_ball_tree")
    query_pairs = functools.partialmethod(_discrete, "query_pairs")
    count_neighbors = functools.partialmethod(_discrete, "count_neighbors")

    def sparse_distance_matrix(self, other: Any, *args: Any, **kwargs: Any) -> Any:
        if _TracedTree in (type(self), type(other)):
            fix = "Find the pairs with query_ball_tree or query_pairs, and subtract their points."
            raise unsupported_option(spatial.KDTree, "sparse_distance_matrix", fix)
        return self._discrete("sparse_distance_matrix", other, *args, **kwargs)


def _indices_like(x: Array, options: dict[str, Any]) -> list[Var]:
    shape = (*x.shape[:-1], len(options["k"]))
    return [Var(shape, np.dtype(np.float64)), Var(shape, np.dtype(np.intp))]


def _are_known(x: Array, options: dict[str, Any]) -> bool:
    return is_concrete(x) and is_concrete(unwrap(options["distance_upper_bound"]))


class _TracedTree(_Queries):
    """Holds its points, and builds SciPy's tree when a search first needs it."""

    def __init__(self, kind: type, data: Any, *args: Any, **kwargs: Any) -> None:
        names = ("leafsize", "compact_nodes", "copy_data", "balanced_tree", "boxsize")
        self._kind, self._built = kind, dict(zip(names, args, strict=False)) | kwargs
        self._data = _points(data)
        if self._data.ndim != 2:
            problem = f"builds a k-d tree from an array of shape {self._data.shape}"
            raise StructureError(explain(problem, "Give a matrix, with a point in each row."))
        self.data, (self.n, self.m) = wrap(self._data), self._data.shape
        self.boxsize = self._built.get("boxsize")
        if self.boxsize is not None:
            box = np.broadcast_to(_points(self.boxsize), (self.m,))
            self.boxsize, self._built["boxsize"] = wrap(box), wrap(stop_gradient(box))

    @functools.cached_property
    def searched(self) -> Any:
        built = {name: _plain(option) for name, option in self._built.items()}
        return self._kind(np.array(_plain(wrap(self._data))), **built)

    @property
    def maxes(self) -> Any:
        return wrap(np.max(self._data, 0))

    @property
    def mins(self) -> Any:
        return wrap(np.min(self._data, 0))

    def __getattr__(self, name: str) -> Any:
        if name not in ("leafsize", "size", "indices"):
            raise AttributeError(f"a k-d tree of traced points has no attribute {name!r}")
        return getattr(self.searched, name)

    def _nearest(self, x: Array, options: dict[str, Any]) -> Any:
        if _are_known(x, options) and all(map(is_concrete, [self._data, unwrap(self.boxsize)])):
            return _PlainTree._nearest(self.searched, x, options)
        data, points = wrap(stop_gradient(self._data)), wrap(stop_gradient(x))
        like = tuple(_indices_like(x, options))
        return callback(_search, like, self._kind, data, self._built, points, **options)[1]


class _PlainTree(_Queries):
    def _nearest(self, x: Array, options: dict[str, Any]) -> Any:
        if _are_known(x, options):
            plain = {name: _plain(option) for name, option in options.items()}
            return spatial.cKDTree.query(self, _plain(wrap(x)), **plain)[1]
        like, points = tuple(_indices_like(x, options)), wrap(stop_gradient(x))
        return callback(_search_in, like, self, points, **options)[1]


def _search_in(tree: Any, x: Any, **options: Any) -> Any:
    return spatial.cKDTree.query(tree, x, **options)


class cKDTree(_PlainTree, spatial.cKDTree, StandIn):
    __doc__ = spatial.cKDTree.__doc__

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if is_traced(*args, *kwargs.values()):
            return _TracedTree(spatial.cKDTree, *args, **kwargs)
        return spatial.cKDTree.__new__(cls)


class KDTree(_PlainTree, spatial.KDTree, StandIn):
    __doc__ = spatial.KDTree.__doc__

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if is_traced(*args, *kwargs.values()):
            return _TracedTree(spatial.KDTree, *args, **kwargs)
        return spatial.KDTree.__new__(cls)


for _ours in (cKDTree, KDTree):
    replace(getattr(spatial, _ours.__name__), _ours)
    _ours.register(_TracedTree)
