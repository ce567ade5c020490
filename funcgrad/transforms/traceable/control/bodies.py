"""The trace of a converted body. It knows between which bounds its integers lie.

A comparison that those bounds decide is not recorded. That drops the checks of most indices, and
of Python's integers against overflow, and it gives a moving slice its largest size.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.dynamic_slices import terms_of
from funcgrad.arrays.traced_array import TracedArray, contents, new_traced_array, unwrap
from funcgrad.core.ir import Array, Params, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import fingerprint
from funcgrad.core.recording import RecordedTracer, RecordingTrace
from funcgrad.core.trace import current_trace, open_traces
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.primitives.gathering import in_range
from funcgrad.transforms.traceable.control.effort import count_body
from funcgrad.transforms.traceable.journal import Journal
from funcgrad.transforms.traceable.places import Place

Bounds = tuple[int, int]

MOST_STEPS = 1 << 44
"""No loop lives to take more."""

_KEEP_BOUNDS = frozenset(["gather", "slice", "reshape", "broadcast", "transpose", "convert"])
_DECIDED = {
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt,
    "greater_equal": operator.ge,
}  # fmt: skip


class Body(RecordingTrace):
    def __init__(self, site: Hashable, condition: Array = None) -> None:
        super().__init__("jit or vmap")
        self.site = site
        self.condition = condition
        """For a side of a branch, whether it is taken."""
        self.bounds: dict[Var, Bounds] = {}
        self.counters: set[Var] = set()
        self.wishes: dict[int, Any] = {}
        """By a list's id, what it must be able to take. See `wishes`."""
        self.index: Any = None
        self.most = 0
        """For a loop: the number of the step, and how many there can be."""
        self.draws: list[Any] = []
        """The random draws that it has made, and the loops that make some. See `draws`."""
        self.has_inner_tracer = False
        """A loop within it uses a value that was traced before any body."""
        self._integers: dict[Hashable, Any] = {}
        self._stores: list[tuple[Place, Any]] = []

    @contextlib.contextmanager
    def opened(self) -> Iterator[Journal]:
        """Its stores are undone when it is left, and made again when it is opened again."""
        with self:
            if (book := self.journal) is None:
                count_body(book := Journal(self, is_body=True))
            for place, value in self._stores:
                book.entries[place.identity] = place, place.get()
                place.set(value)
            try:
                yield book
            finally:
                self._stores = [(place, place.get()) for place, _ in book.entries.values()]

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        name = primitive.name
        if name in ("gather", "scatter"):
            operands = _with_promises(operands, 1 + (name == "scatter"))
        if primitive.multiple or not operands or operands[name == "where"].dtype.kind not in "ib":
            return super().process(primitive, operands, params)
        if (known := _simplified(name, operands)) is not None:
            return known
        key = None
        if not any(x.shape for x in operands):  # So that equal integers are the same tracer.
            key = (
                name,
                fingerprint(params),
                *[x if isinstance(x, Tracer) else fingerprint(x) for x in operands],
            )
            key = (*key[:2], *[id(x) if isinstance(x, Tracer) else x for x in key[2:]])
            if key in self._integers:
                return self._integers[key][0]
        result = super().process(primitive, operands, params)
        if result.dtype.kind == "i" and (found := _result_bounds(name, operands)) is not None:
            limits = np.iinfo(result.dtype)
            if limits.min <= found[0] and found[1] <= limits.max:
                self.bounds[result.var] = found
        if key is not None:
            self._integers[key] = result, operands
        return result


def open_bodies() -> Iterator[Body]:
    return (trace for trace in open_traces() if type(trace) is Body)


def recorded() -> int:
    """A count that rises with every operation on a value that is not known."""
    return sum(len(getattr(trace, "equations", ())) for trace in open_traces())


def is_in_loop() -> bool:
    return any(body.condition is None for body in open_bodies())


def bounds(value: Any) -> Bounds:
    """The least and the most that an integer, or any element of an array of them, can be."""
    if type(value) is TracedArray:
        found = bounds(contents(value))
        if len(terms := terms_of(value) or {}) > 1 or None in terms:
            ends = [
                sorted(n * end for end in bounds(1 if x is None else x)) for x, n in terms.items()
            ]
            low, high = map(sum, zip(*ends, strict=True))
            may_wrap = value.dtype != np.int64
            return found if may_wrap else (max(found[0], low), min(found[1], high))
        return found
    if not isinstance(value, Tracer):
        return (int(np.min(value)), int(np.max(value))) if np.size(value) else (0, 0)
    if type(value.trace) is Body and (found := value.trace.bounds.get(value.var)):  # type: ignore[assignment, attr-defined]
        return found
    if value.dtype.kind == "b":
        return 0, 1
    return int(np.iinfo(value.dtype).min), int(np.iinfo(value.dtype).max)


def narrowed(value: Any, low: int, high: int) -> Any:
    """Notes what arithmetic on bounds cannot tell, as that `j` of `range(i, n)` is below `n`."""
    tracer = contents(value) if type(value) is TracedArray else None
    if type(tracer) is RecordedTracer and type(tracer.trace) is Body:
        old = bounds(tracer)
        tracer.trace.bounds[tracer.var] = max(low, old[0]), max(min(high, old[1]), low)
    return value


def counter(body: Body, most: int) -> Any:
    """A new input, which counts a loop's steps."""
    tracer: Any = body.new_input(np.int64(0))
    body.bounds[tracer.var] = 0, max(min(most, MOST_STEPS) - 1, 0)
    body.counters.add(tracer.var)
    body.index, body.most = new_traced_array(tracer, current_trace.get(), weak=True), most
    return body.index


def follows_counters(value: Any) -> bool:
    """Whether an integer is a sum of multiples of loops' counters, and so depends on no data."""
    tracers: list[Any] = [x for x in terms_of(value) or () if x is not None]
    return all(type(x.trace) is Body and x.var in x.trace.counters for x in tracers)


def constant_difference(a: Any, b: Any) -> int | None:
    left, right = terms_of(a), terms_of(b)
    if left is None or right is None:
        return None
    is_constant = all(left.get(x, 0) == right.get(x, 0) for x in left | right if x is not None)
    return left.get(None, 0) - right.get(None, 0) if is_constant else None


def _with_promises(operands: Sequence[Array], first: int) -> list[Array]:
    """Marks the indices, from `first` on, that surely lie in their axes."""
    marked = list(operands)
    for place, size in zip(range(first, len(operands)), operands[0].shape, strict=False):
        if isinstance(index := operands[place], Tracer) and not index.shape:
            low, high = bounds(index)
            marked[place] = in_range(index) if low >= 0 and high < size else index
    return marked


def _simplified(name: str, operands: Sequence[Array]) -> Array | None:
    """The result, if it is a constant or one of the operands."""
    if len(operands) != 2 or any(x.dtype.kind not in "ib" for x in operands):
        return None
    x, y = operands
    if name in ("bitwise_or", "bitwise_and") and x.dtype.kind == "b":
        for known, other in ((x, y), (y, x)):
            if not isinstance(known, Tracer) and not known.shape:
                is_neutral = bool(known) == (name == "bitwise_and")
                return other if is_neutral else np.broadcast_to(known, other.shape)[()]
    if name not in (*_DECIDED, "equal", "not_equal", "minimum", "maximum"):
        return None
    (a, b), (c, d) = bounds(x), bounds(y)
    if name in ("minimum", "maximum"):
        is_ordered = x.shape == y.shape and (b <= c or d <= a)
        return (x if (b <= c) == (name == "minimum") else y) if is_ordered else None
    if name in _DECIDED:
        answers = {_DECIDED[name](a, d), _DECIDED[name](b, c)}
    else:
        answers = {name == "not_equal"} if b < c or d < a else {False, True}
    shape = np.broadcast_shapes(x.shape, y.shape)
    return np.broadcast_to(answers.pop(), shape)[()] if len(answers) == 1 else None


def _result_bounds(name: str, operands: Sequence[Array]) -> Bounds | None:
    if name in _KEEP_BOUNDS:
        return bounds(operands[0])
    if name == "where":
        return _span([*bounds(operands[1]), *bounds(operands[2])])
    if name == "negative":
        return _span([-end for end in bounds(operands[0])])
    if name == "absolute":
        return 0, max(map(abs, bounds(operands[0])))
    if name == "argmax" or name == "argmin":
        return 0, max(operands[0].size - 1, 0)
    if len(operands) != 2 or operands[1].dtype.kind != "i":
        return None
    first, second = map(bounds, operands)
    if name == "remainder":
        return (0, second[1] - 1) if second[0] > 0 else None
    if name not in _MONOTONIC or (name == "floor_divide" and second[0] <= 0):
        return None
    return _span([_MONOTONIC[name](a, b) for a in first for b in second])


_MONOTONIC: dict[str, Any] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "minimum": min,
    "maximum": max, "floor_divide": operator.floordiv,
}  # fmt: skip


def _span(values: Sequence[int]) -> Bounds:
    return min(values), max(values)


def least(a: Any, b: Any) -> Any:
    """`min` of two of Python's integers, which may be traced."""
    return _extreme(np.minimum, a, b)


def most(a: Any, b: Any) -> Any:
    return _extreme(np.maximum, a, b)


def _extreme(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    gap = constant_difference(a, b)
    low, high = (gap, gap) if gap is not None else bounds(a - b)
    if high <= 0 or low >= 0:
        return a if (high <= 0) == (ufunc is np.minimum) else b
    return integer(ufunc(a, b))


def guarded_size(size: Any) -> int:
    """A length or a place along an axis, as a plain number."""
    return int(concrete(unwrap(size), "needs the length of an array or list whose size varies"))


def integer(value: Any) -> Any:
    """An integer of any type as one of Python's."""
    if type(value) is not TracedArray or not isinstance(tracer := contents(value), Tracer):
        return operator.index(value)
    if value.dtype.kind not in "iub" or value.shape:
        return operator.index(np.zeros(value.shape, value.dtype)[()])  # It raises.
    if value._weak and value.dtype == np.int64:
        return value
    made = new_traced_array(tracer.astype(np.int64), current_trace.get(), weak=True)
    if value.dtype == np.int64 and hasattr(value, "_terms"):
        made._terms = value._terms
    return made
