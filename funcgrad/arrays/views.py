"""Writes to traced arrays, and views, which share memory so that a write shows in both."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.dynamic_slices import Span
from funcgrad.arrays.indexing import getitem, setitem
from funcgrad.arrays.placement import Placement
from funcgrad.arrays.roots import rearrange_root
from funcgrad.arrays.traced_array import (
    TracedArray,
    boxed,
    contents,
    is_ordered,
    new_traced_array,
    snapshot,
    unwrap,
    wrap,
)
from funcgrad.core.errors import MutationError, explain
from funcgrad.core.ir import Array, Value, Var
from funcgrad.core.ownership import is_sole_holder
from funcgrad.core.trace import current_trace, grad_enabled, mind_layout, open_traces
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import make_complex
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import asarray

_FEW = 8
"""Elements are few if a view on the way to them has this many times more."""

SMALL_VIEW = 1024
"""A view of fewer elements is quicker to rebuild than to look through."""

_HANGS_ON_LAYOUT = "depends on whether a reshaped array is a view or a copy, which hangs on layout"
_LAYOUT_ADVICE = (
    "Call .copy() on the array before reshaping it for a view, or afterwards for a copy."
)


class View:
    """`look(parent's contents)` gives the view's, for tracers and for plain arrays alike."""

    __slots__ = ("has_grad", "is_writable", "key", "look", "parent", "parent_version", "placement",
                 "shares", "writes", "writes_seen")  # fmt: skip
    shares: bool
    """Set once it has been asked for: whether NumPy would have made a view, and not a copy."""
    is_writable: bool
    """Set once a write has been allowed."""
    placement: Placement | None
    """Set once it has been asked for."""

    def __init__(self, parent: TracedArray, look: Callable[[Array], Array], key: Any) -> None:
        self.parent = parent
        self.look = look
        self.has_grad = grad_enabled.get()
        self.key = key
        """For a view made by indexing: the user's key and its unwrapped form."""
        self.parent_version = parent._version
        self.writes = parent._writes = getattr(parent, "_writes", None) or [0]
        self.writes_seen = self.writes[0]

    def read(self, traced: TracedArray) -> Value:
        if self.writes_seen != self.writes[0]:
            *links, root = _lineage(traced)
            # In the trace that wrote: a value made in a loop's body would not outlive the body.
            owner = root._owner if root._owner and root._owner.is_open else current_trace.get()
            token = current_trace.set(owner)
            try:
                for each in reversed(links):
                    _refresh(each)
            finally:
                current_trace.reset(token)
        return traced._value


class Borrowed:
    """Stands in for a view where the memory is a plain array's, as after `asarray(plain)`."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def read(self, traced: TracedArray) -> Value:
        traced._value = snapshot(self.array)
        return traced._value


def borrow(array: np.ndarray) -> TracedArray:
    unread: Array = Var(
        array.shape, array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    )
    traced = new_traced_array(unread, None, ordered=array.flags.c_contiguous)
    traced._view = Borrowed(array)  # type: ignore[assignment]
    return traced


def view_of(parent: TracedArray, value: Value, look: Callable[..., Any], key: Any = None) -> Any:
    traced = wrap(value)
    if not value.shape and _gives_array(parent, look, key):
        traced = boxed(traced)
    if type(traced) is TracedArray and (value.shape or hasattr(traced, "_boxed")):
        if key is not None or parent.shape or hasattr(parent, "_boxed"):
            traced._view = View(parent, look, key)
            traced._writes = parent._writes
            if parent._root:
                rearrange_root(parent, traced, look)
            traced._ordered = key is not None and is_ordered(parent) and _keeps_order(key[1])
        else:
            traced._ordered = True
    return traced


def _gives_array(parent: TracedArray, look: Callable[..., Any], key: Any) -> bool:
    """Whether NumPy's result of rank 0 is an array, as for `a[..., 0]`, and not a scalar."""
    if not isinstance(parent, np.ndarray):
        return False
    return key is not None or type(look(np.zeros(parent.shape, parent.dtype))) is np.ndarray


def _keeps_order(key: Any) -> bool:
    for entry in key if type(key) is tuple else (key,):
        if type(entry) in (slice, Span) and entry.step not in (None, 1):
            return False
    return True


def _lineage(traced: TracedArray) -> list[TracedArray]:
    """The traced array, its parent, and so on up to the owner of the memory."""
    arrays = [traced]
    while type(view := arrays[-1]._view) is View:
        arrays.append(view.parent)
    return arrays


def _refresh(traced: TracedArray) -> None:
    view = traced._view
    assert view is not None
    view.writes_seen = view.writes[0]
    if view.parent_version != view.parent._version and _shares_memory(traced, writing=False):
        traced._value = view.look(view.parent._value)
        traced._version += 1
        view.parent_version = view.parent._version


def _shares_memory(traced: TracedArray, writing: bool) -> bool:
    """Asks NumPy, on empty arrays, whether it would have made a view here or a copy."""
    assert traced._view is not None
    if traced._view.key is not None:
        return True
    if hasattr(traced._view, "shares") and (not writing or hasattr(traced._view, "is_writable")):
        return traced._view.shares
    *links, root = _lineage(traced)

    def ask(order: Any) -> tuple[bool, np.ndarray]:
        parent = _followed(links[1:], np.empty(root.shape, root.dtype, order))
        shadow = _followed(links[:1], parent)
        return np.may_share_memory(parent, shadow), shadow

    shares, shadow = ask("C")
    is_kept = any(trace.minds_layout is False for trace in open_traces())
    if root.ndim > 1 and (is_kept or not is_ordered(root)) and ask("F")[0] != shares:
        if not is_ordered(root):
            raise MutationError(explain(_HANGS_ON_LAYOUT, _LAYOUT_ADVICE))
        mind_layout()
    if writing and not shadow.flags.writeable:
        raise ValueError(
            explain("assigns to a view that is read-only", "Call .copy() on it first.")
        )
    traced._view.shares = shares
    if writing:
        traced._view.is_writable = True
    return traced._view.shares


def _followed(links: list[TracedArray], blank: np.ndarray) -> np.ndarray:
    """NumPy's view of `blank` through these views, of which the last is nearest to it."""
    for link in reversed(links):
        view = link._view
        assert view is not None
        blank = view.look(blank) if view.key is None else blank[*_plain_key(view.key[1])]
    return blank


def _plain_key(key: Any) -> Any:
    entries = key if type(key) is tuple else (key,)
    entries = tuple(slice(0, e.extent, e.step) if type(e) is Span else e for e in entries)
    return tuple(0 if isinstance(entry, Tracer) else entry for entry in entries)


def _require_writable(traced: TracedArray) -> None:
    trace = current_trace.get()
    is_followed = trace is not None and trace.journal is not None
    if is_followed and type(traced._view) is not Borrowed and trace.journal.allows(traced):  # type: ignore[union-attr]
        return
    if traced._owner is trace and trace is not None:
        return
    if trace is None and traced._view is None and not isinstance(traced._value, Tracer):
        return
    if type(traced._view) is Borrowed:
        what = "a plain array from outside the function"
    elif traced._owner is None:
        what = "an argument of a transformed function, which would change the caller's array"
    else:
        what = f"an array made outside the {trace.name if trace else 'transform'} that it runs in"
    fix = "Write to a copy (`a = np.array(a)`, or `a = a + b` for `a += b`), and return it."
    raise MutationError(explain(f"writes to {what}", fix))


def _sharers(traced: TracedArray) -> list[TracedArray]:
    """The array and its parents, as far as a write to it reaches them."""
    chain = [traced]
    while type(view := chain[-1]._view) is View and _shares_memory(chain[-1], writing=True):
        chain.append(view.parent)
    _require_writable(chain[-1])
    return chain


def write(traced: TracedArray, change: Callable[[Value, bool], Value]) -> None:
    """Replaces the contents with `change(contents, may it overwrite them)`, in every alias."""
    chain = _sharers(traced)
    if len(chain) > 2 and (key := _owners_key(chain, ...)) is not None:
        new = change(_picked(chain[-1], key), False)
        return _write_to_owner(chain, key, new)
    contents(traced)
    for link in chain:
        consume = is_sole_holder(link, "_value")
        link._value = change(link._value, consume)
        link._version += 1
        link._squared = link._root = None
        if link is not chain[-1]:
            change = _putting_back(link)
    if hasattr(traced, "_writes"):
        traced._writes[0] += 1
    for link in chain[:-1]:
        assert link._view is not None
        link._view.parent_version = link._view.parent._version


def assign(traced: TracedArray, key: Any, new: Any) -> None:
    """`traced[key] = new`, for a key and a value without traced arrays."""
    if traced._view is not None:
        chain = _sharers(traced)
        if (direct := _owners_key(chain, key)) is not None:
            return _write_to_owner(chain, direct, new)
    write(traced, lambda whole, consume: setitem(whole, key, new, consume=consume))


def read_through(traced: TracedArray, key: Any) -> Value | None:
    """A few elements of a view of an array that is being written to, from the owner. Else None.

    The view's own contents would share the owner's buffer, which the next write then had to copy.
    """
    chain = [traced]
    with contextlib.suppress(MutationError):  # Where the layout is unknown, the view holds.
        while type(view := chain[-1]._view) is View and view.has_grad:
            if not _shares_memory(chain[-1], writing=False):
                break
            chain.append(view.parent)
    direct = _owners_key(chain, key)
    return None if direct is None else _picked(chain[-1], direct)


def _picked(owner: TracedArray, key: tuple[Value, ...]) -> Value:
    return getitem(contents(owner), key)


def _owners_key(chain: list[TracedArray], key: Any) -> tuple[Value, ...] | None:
    """What `key` picks from `chain[0]` as a key of `chain[-1]`, if the elements are few."""
    *links, owner = chain
    largest = max([link.size for link in links], default=0)
    if largest < SMALL_VIEW or not owner.shape:
        return None
    view = links[0]._view
    assert view is not None
    if not hasattr(view, "placement"):
        entries = [x for link in links for x in _entries(link._view.key)]  # type: ignore[union-attr]
        is_fixed = not any(isinstance(entry, Tracer | Span) for entry in entries)
        blank = np.empty(owner.shape, owner.dtype)
        shadow = _followed(links, blank) if is_fixed else None
        view.placement = Placement.of(shadow, blank) if type(shadow) is np.ndarray else None
    return view.placement and view.placement.owners_key(key, largest // _FEW)


def _entries(key: Any) -> tuple[Any, ...]:
    return () if key is None else key[1] if type(key[1]) is tuple else (key[1],)


def _write_to_owner(chain: list[TracedArray], key: tuple[Value, ...], new: Any) -> None:
    """The views let go of the buffer, so that it is written in place, and look again when read."""
    *links, owner = chain
    for link in links:
        assert link._view is not None
        stale: Array = Var.like(link)
        link._value, link._squared, link._root = stale, None, None
        link._view.parent_version = link._view.writes_seen = -1
    write(owner, lambda whole, consume: setitem(whole, key, new, consume=consume))


def _putting_back(traced: TracedArray) -> Callable[[Value, bool], Value]:
    view, new = traced._view, traced._value
    assert view is not None

    def put(whole: Value, consume: bool) -> Value:
        if view.key is not None:
            return setitem(whole, view.key[1], new, consume=consume)
        if whole.dtype != new.dtype:
            is_real = view.look(np.ones(1, complex))[0] == 1
            return make_complex(*((new, np.imag(whole)) if is_real else (np.real(whole), new)))
        places = view.look(np.arange(whole.size).reshape(whole.shape))
        if places.size == whole.size and (places.ravel() == np.arange(whole.size)).all():
            return new.reshape(whole.shape)
        return setitem(whole.reshape(-1), places, new).reshape(whole.shape)

    return put


def written(value: Any) -> Any:
    """A value on its way into a traced array. With derivatives off, it alone becomes a constant."""
    value = unwrap(value)
    return (
        value
        if grad_enabled.get() or type(value) in (int, float)
        else stop_gradient(asarray(value))
    )
