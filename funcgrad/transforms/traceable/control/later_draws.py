"""After a loop that has drawn a traced number of times, a generator is left as this call would.

That needs a guard only if the generator is used again, which is known when the function returns.
"""

from __future__ import annotations

import pickle
import weakref
from collections.abc import Sequence
from typing import Any

from funcgrad.core.ir import Array
from funcgrad.core.sources import attributed_to, user_source
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.transforms.jit.paths import PathTrace, innermost, path_trace
from funcgrad.transforms.traceable.control.streams import source_of, state_of


class _Left:
    def __init__(self, source: Any) -> None:
        self.source, self.state = source, pickle.dumps(state_of(source))
        self.verdict: bool | None = None

    def is_used(self) -> bool:
        """Compiled code may draw from it unseen, but then its state tells."""
        if self.verdict is None:
            return pickle.dumps(state_of(self.source)) != self.state
        return self.verdict


_left: weakref.WeakKeyDictionary[PathTrace, dict[int, _Left]] = weakref.WeakKeyDictionary()


def peek(value: Array) -> Array | None:
    return None if (paths := path_trace()) is None else paths.peek(value)


def guard(generators: Sequence[Any], value: Array, problem: str) -> None:
    """`value` is what the present states of these generators hang on."""
    paths, value, site = path_trace(), innermost(value), user_source()
    if paths is None or not isinstance(value, Tracer) or value.trace is not paths:
        concrete(value, problem)
        return
    left = {id(x): _Left(x) for x in map(source_of, generators)}
    _left.setdefault(paths, {}).update(left)

    def at_the_end() -> None:
        if any(x.is_used() for x in left.values()):
            with attributed_to(site):
                paths.pin(value, problem)

    paths.last_steps.append(at_the_end)


def note_call(function: Any) -> None:
    """A pickler reads states unseen, from whatever it can reach, and changes none."""
    is_method = issubclass(type(function.__self__), pickle.Pickler)
    is_pickling = is_method or function is pickle.dump or function is pickle.dumps
    if is_pickling and (paths := path_trace()) is not None:
        for left in _left.pop(paths, {}).values():
            left.verdict = True


def note_use(generator: Any, is_seeded: bool = False) -> None:
    paths = path_trace()
    if paths and (left := _left.get(paths, {}).pop(id(source_of(generator)), None)):
        left.verdict = not is_seeded or left.is_used()
