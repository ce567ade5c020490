"""The statements that hold others: loops and branches."""

import numpy as np

from tests.fuzz.scopes import Scope, Unfit
from tests.fuzz.statements import STATEMENTS, statement
from tests.fuzz.values import NAMES, is_float


def fill(scope, count):
    """Adds about `count` statements."""
    for _ in range(count):
        unread = list(scope.unread)
        try:
            scope.choice(STATEMENTS)(scope)
        except (Unfit, TypeError, ValueError, IndexError, OverflowError, MemoryError):
            scope.unread = unread


def _inner(scope):
    if scope.depth >= 2:
        raise Unfit
    return Scope(scope.draft, scope)


def _parameter(inner, value, writable=False):
    return inner.bind(inner.draft.name("p"), np.array(value)[()], writable)


def _shaped_like(inner, like, own=None):
    """A result of a body, which may be an operand as it came, or another operand."""
    if own and inner.chance(0.35):
        return own
    new = inner.cast(inner.operand(like.shape, exact=True), NAMES[like.dtype])
    if is_float(like) and inner.chance(0.6):
        return f"np.tanh({new})" + f" + 0.5 * {own}" * bool(own)
    return new


def _tuple(items):
    return f"({''.join(f'{item}, ' for item in items)})"


def _function(inner, parameters, unpacking, result):
    name = inner.draft.name("body")
    lines = [*unpacking, *inner.lines, f"return {result}"]
    return name, [f"def {name}({parameters}):", *(f"    {line}" for line in lines)]


def _call(scope, definitions, expression, count):
    names = [scope.draft.name("v") for _ in range(count)]
    lines = [*definitions, f"{_tuple(names)} = {expression}"]
    exec("\n".join(lines), scope.draft.values)
    for name in names:
        scope.accept(scope[name])
    scope.lines += lines
    for name in names:
        scope.bind(name, scope[name], writable=True)
    scope.unread += names


def _carries(scope, inner):
    starts = [scope.array(0) for _ in range(scope.choice([1, 1, 2, 3]))]
    return starts, [_parameter(inner, scope[name], writable=True) for name in starts]


def _next_carries(inner, carries):
    fill(inner, inner.random.randint(1, 4))
    return _tuple(_shaped_like(inner, inner[name], name) for name in carries)


@statement(2)
def scan(scope):
    rows = scope.array()
    inner = _inner(scope)
    if not 0 < len(scope[rows]) <= (5 if scope.depth else 17):
        rows = scope.let(f"{rows}[:{scope.choice([1, 3, 4])}]", writable=False)
    row = _parameter(inner, scope[rows][0])
    starts, carries = _carries(scope, inner)
    following = _next_carries(inner, carries)
    stacked = [inner.pick() for _ in range(scope.choice([0, 1, 1, 2]))]
    unpacking = [f"{_tuple(carries)} = state"]
    body, lines = _function(inner, f"state, {row}", unpacking, f"{following}, {_tuple(stacked)}")
    call = f"sum(fg.scan({body}, {_tuple(starts)}, {rows}, reverse={scope.chance(0.3)}), ())"
    _call(scope, lines, call, len(starts) + len(stacked))


@statement(2)
def loop(scope):
    """Its number of steps is fixed, traced, or decided by the state."""
    inner = _inner(scope)
    counter = _parameter(inner, np.int64(0))
    starts, carries = _carries(scope, inner)
    following, unpacking = _next_carries(inner, carries), [f"{_tuple(carries)} = state"]
    steps = str(scope.choice([0, 1, 2, 3, 5])) if scope.chance(0.4) else scope.index((), 5)
    if scope.chance(0.5):
        unpacking.append(f"{counter} = np.array(step)[()]")
        body, lines = _function(inner, "step, state", unpacking, following)
        call = f"fg.fori_loop(0, {steps}, {body}, {_tuple(starts)})"
    else:
        unpacking = [f"{counter}, {_tuple(carries)} = state"]
        body, lines = _function(inner, "state", unpacking, f"{counter} + 1, {following}")
        test = f"lambda s: (s[0] < {steps}) | (s[0] < 4) & (np.sum(s[1][0] * 1.0) > 0.3)"
        call = f"fg.while_loop({test}, {body}, (i64(0), {_tuple(starts)}))[1]"
    _call(scope, lines, call, len(starts))


@statement(2)
def branch(scope):
    operands = [scope.array(0) for _ in range(scope.choice([1, 2]))]
    names, definitions = [], []
    for _ in range(scope.choice([2, 2, 3])):
        inner = _inner(scope)
        own = [_parameter(inner, scope[name]) for name in operands]
        fill(inner, scope.random.randint(0, 3))
        results = [_shaped_like(inner, inner[name], name) for name in own]
        name, lines = _function(inner, ", ".join(own), [], _tuple(results))
        names.append(name)
        definitions += lines
    if len(names) == 2:
        call = f"fg.cond({scope.operand((), 'b')}, {', '.join(names + operands)})"
    else:
        call = f"fg.switch({scope.index((), 4)}, {_tuple(names)}, {', '.join(operands)})"
    _call(scope, definitions, call, len(operands))
