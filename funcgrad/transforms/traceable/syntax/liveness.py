"""Which variables may still be read at a point of a function, and how a statement can be left."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

from funcgrad.transforms.traceable.syntax.nodes import SCOPES, bound_names, read_names

Names = frozenset[str]


class Live(NamedTuple):
    """The variables that may be read after each way out of a block."""

    after: Names = frozenset()
    at_break: Names = frozenset()
    at_continue: Names = frozenset()
    at_error: Names = frozenset()
    """By the handlers around it, and so from any point."""


def live_before(block: Sequence[ast.stmt], live: Live) -> Names:
    names = live.after
    for statement in reversed(block):
        names = _before(statement, live._replace(after=names)) | live.at_error
    return names


def is_endless(loop: ast.For | ast.While) -> bool:
    return type(test := getattr(loop, "test", None)) is ast.Constant and bool(test.value)


def in_loop(loop: ast.For | ast.While, live: Live) -> Live:
    """What is live at the ways out of a loop's body."""
    head = frozenset() if is_endless(loop) else live_before(loop.orelse, live)
    head |= at_step(loop, Live(head, live.after, head, live.at_error))
    return Live(head, live.after, head, live.at_error)


def at_step(loop: ast.For | ast.While, inside: Live) -> Names:
    """What a step may read of the values that it starts with."""
    names = live_before(loop.body, inside)
    if isinstance(loop, ast.While):
        return names | read_names(loop.test)
    return names - bound_names([loop.target]) | read_names(loop.target)


def in_guarded(statement: Any, live: Live) -> Live:
    """For the blocks of a `try` or a `with`, which an error can leave at any point."""
    handlers = [each.body for each in getattr(statement, "handlers", ())]
    caught = [live_before(block, live) | read_names(*block) for block in handlers]
    caught += [live.after] * _may_swallow(statement)
    final = read_names(*getattr(statement, "finalbody", ()))
    return live._replace(at_error=live.at_error.union(final, *caught))


def _may_swallow(statement: Any) -> bool:
    """Whether it is a `with` that may go on after an error, as `contextlib.suppress` does."""
    managers = [getattr(x.context_expr, "func", None) for x in getattr(statement, "items", ())]
    return any(getattr(x, "attr", "") != "errstate" for x in managers)


def _before(statement: Any, live: Live) -> Names:
    kind = type(statement)
    if kind is ast.If:
        sides = live_before(statement.body, live) | live_before(statement.orelse, live)
        return sides | read_names(statement.test)
    if kind is ast.For or kind is ast.While:
        return in_loop(statement, live).after | read_names(getattr(statement, "iter", None))
    if kind is ast.Break or kind is ast.Continue:
        return live.at_break if kind is ast.Break else live.at_continue
    if kind is ast.Return or kind is ast.Raise:
        return frozenset(read_names(statement))
    if kind is ast.Try:
        return live_before(statement.body + statement.orelse, in_guarded(statement, live))
    if kind is ast.With:
        names = live_before(statement.body, in_guarded(statement, live))
        names -= bound_names(statement.items)
        return names | read_names(*statement.items)
    if hasattr(statement, "cases") or (hasattr(statement, "body") and kind not in SCOPES):
        return live.after | live.at_break | live.at_continue | read_names(statement)
    is_sure = not any(type(x) is ast.NamedExpr for x in ast.walk(statement))
    is_sure &= kind is not ast.AnnAssign or statement.value is not None
    return live.after - (bound_names([statement]) if is_sure else set()) | read_names(statement)


def exits(block: Sequence[Any]) -> set[type]:
    """Those of `break`, `continue` and `return` that leave `block`."""
    found: set[type] = set()
    for node in block:
        if isinstance(node, ast.Break | ast.Continue | ast.Return):
            found.add(type(node))
        elif not isinstance(node, SCOPES):
            inner = exits(getattr(node, "body", ()))
            is_loop = isinstance(node, ast.For | ast.While | ast.AsyncFor)
            found |= inner & {ast.Return} if is_loop else inner
            for field in ("orelse", "handlers", "finalbody", "cases"):
                found |= exits(getattr(node, field, ()))
    return found


def never_ends(block: Sequence[Any]) -> bool:
    """Whether every way through `block` leaves it early."""
    last = block[-1] if block else None
    if type(last) is ast.If:
        return never_ends(last.body) and never_ends(last.orelse)
    return isinstance(last, ast.Break | ast.Continue | ast.Return | ast.Raise)
