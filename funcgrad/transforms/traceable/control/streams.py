"""A random generator as an automaton, for a loop in which only the run will tell what is drawn.

Its states are numbered, and the loop carries that number. Each kind of draw has a table of what it
gives in each state, and of the state that it leaves. Paths that skip different draws soon come to
the same states, so the tables grow only in proportion to the number of steps.
"""

from __future__ import annotations

import collections
import functools
import pickle
import random
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

_FEW_STATES = 512
_PIECE = 256
"""Bytes. States are kept in pieces, since those of a Mersenne twister differ in one only."""


class Draw(NamedTuple):
    place: tuple[int, ...]
    """In the scripts of the loops and branches around it, outermost first."""
    method: Any
    args: Any
    kwargs: Any
    sample: Any
    kind: Hashable
    """Equal for those that give the same in the same state."""


class Steps(NamedTuple):
    """Those of a loop; or a side of a branch, as one step that may not be taken."""

    times: int
    script: list[Draw | Steps]
    is_sure: bool = True
    """Otherwise there may be fewer steps, or none."""


def source_of(generator: Any) -> Any:
    """What has the state. Several of NumPy's generators may share one."""
    return getattr(generator, "bit_generator", generator)


def state_of(source: Any) -> Any:
    if isinstance(source, random.Random):
        return source.getstate()
    return source.get_state(legacy=False) if hasattr(source, "get_state") else source.state


def setter_of(source: Any) -> Callable[[Any], None]:
    if isinstance(source, random.Random):
        return source.setstate
    return getattr(source, "set_state", None) or functools.partial(setattr, source, "state")


class Stream:
    """State 0 is the one that the generator is in when this is made."""

    def __init__(self, source: Any) -> None:
        self.source, self.set_state = source, setter_of(source)
        self.states: list[tuple[bytes, ...]] = []
        self.numbers: dict[tuple[bytes, ...], int] = {}
        self.pieces: dict[bytes, bytes] = {}
        self.moves: dict[Hashable, dict[int, tuple[Any, int]]] = collections.defaultdict(dict)
        """By the kind of a draw and the state before it: its result, and the state after it."""
        self._present()

    def _present(self) -> int:
        data = pickle.dumps(state_of(self.source))
        pieces = (data[n : n + _PIECE] for n in range(0, len(data), _PIECE))
        state = tuple(self.pieces.setdefault(x, x) for x in pieces)
        if state not in self.numbers:
            self.numbers[state] = len(self.states)
            self.states.append(state)
        return self.numbers[state]

    def go_to(self, number: int) -> None:
        self.set_state(pickle.loads(b"".join(self.states[number])))

    def _after(self, draw: Draw, states: set[int]) -> set[int]:
        if source_of(draw.method.__self__) is not self.source:
            return states
        moves = self.moves[draw.kind]
        for state in states:
            if state not in moves:
                self.go_to(state)
                moves[state] = draw.method(*draw.args, **draw.kwargs), self._present()
        return {moves[state][1] for state in states}

    def explore(self, steps: Steps, per_step: int, most_states: int) -> bool:
        """Makes the draws that these steps can come to, breadth first. Returns False if that
        takes too many states. Where an inner loop is cut off, its next turn goes on."""
        seen: dict[int, set[int]] = collections.defaultdict(set)
        waiting: dict[int, set[int]] = collections.defaultdict(set)
        limit = len(self.states) + _FEW_STATES

        def ends(loop: Steps, states: set[int]) -> set[int]:
            nonlocal limit
            found = set() if loop.is_sure else set(states)
            states = states | waiting[id(loop)]
            for _ in range(loop.times):
                if len(self.states) > limit:
                    break
                limit = min(limit + per_step * (loop is steps), most_states)
                states = states - seen[id(loop)]
                seen[id(loop)] |= states
                for each in loop.script:
                    states = (ends if type(each) is Steps else self._after)(each, states)  # type: ignore[arg-type]
                found |= states
            waiting[id(loop)] = states if loop.times > 1 else set()
            return found

        try:
            ends(steps, {0})
        finally:
            self.go_to(0)
        return len(self.states) <= limit
