"""Moves the bodies of loops and branches into inner functions, which a hook runs or traces.

    if x < 0:                     def yes():
        total += x          ->        nonlocal total
        break                         total += x
    rest                              return leave(BREAK)
                                  return then(branch(x < 0, yes, None, ...), rest, ...)

Such a function returns None, or an `Exit` that says how its block was left. What follows a
statement that may exit is a function too, since it may have to run under a condition.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable
from typing import Any

from funcgrad.transforms.traceable.syntax import liveness
from funcgrad.transforms.traceable.syntax.expressions import Conditions, can_move
from funcgrad.transforms.traceable.syntax.liveness import Live, exits, live_before, never_ends
from funcgrad.transforms.traceable.syntax.matching import Matches
from funcgrad.transforms.traceable.syntax.nodes import (
    FUNCTIONS,
    SUSPENSIONS,
    bound_names,
    declared,
    definition,
    hook,
    in_scope,
    load,
    mangled,
    placed,
    read_names,
    thunk,
)
from funcgrad.transforms.traceable.syntax.rewriting import OPERATORS

PREFIX = "_funcgrad_"
"""Of the names that this adds."""

NEXT, CONTINUE, BREAK, RETURN, PAST_ELSE = range(5)
"""The ways out of a block. The last is a `break` that has left its loop, which has an `else`."""

_SEE_FRAMES = frozenset(["locals", "vars", "eval", "exec", "dir", "breakpoint"])
_DRAINING = frozenset(["sum", "fsum", "prod", "min", "max", "any", "all", "next", "list", "tuple",
                       "sorted", "set", "dict", "join", "extend", "fromiter"])  # fmt: skip


def outline(node: ast.AST, owner: str | None) -> None:
    """Changes every function under `node`, inner ones first."""
    for part in ast.iter_child_nodes(node):
        outline(part, node.name if type(node) is ast.ClassDef else owner)
    if isinstance(node, FUNCTIONS) and not _sees_its_frame(node):
        if isinstance(node, ast.Lambda):
            node.body = Conditions().visit(node.body)
        else:
            Matches().generic_visit(node)
            _Outliner(node, owner).change()


def _sees_its_frame(function: Any) -> bool:
    body = function.body if isinstance(function.body, list) else [function.body]
    calls = [x for x in in_scope(body) if type(x) is ast.Call and type(x.func) is ast.Name]
    names = {x.func.id for x in calls if x.func.id in ("eval", "exec") or not x.args}  # type: ignore[attr-defined]
    return not names.isdisjoint(_SEE_FRAMES)


def _lazy_generators(body: list[Any]) -> list[ast.AST]:
    """The generator expressions that may outlive their statement."""
    nodes = list(in_scope(body))
    calls = [x for x in nodes if type(x) is ast.Call and x.args]
    used_up = {
        x.args[0] for x in calls if getattr(x.func, "id", getattr(x.func, "attr", "")) in _DRAINING
    }
    return [x for x in nodes if type(x) is ast.GeneratorExp and x not in used_up]


class _Outliner:
    def __init__(self, function: Any, owner: str | None) -> None:
        self.function, self.owner = function, owner
        self.globals = declared(function.body, ast.Global)
        self.nonlocals = declared(function.body, ast.Nonlocal)
        self.own = bound_names(function.body) - self.globals - self.nonlocals
        inner = [x for x in in_scope(function.body) if isinstance(x, (*FUNCTIONS, ast.ClassDef))]
        self.captured = read_names(*inner, *_lazy_generators(function.body))
        """Inner functions and generators may read these at any time."""
        parameters = {x.arg for x in ast.walk(function.args) if type(x) is ast.arg}
        self.unsure = self.own.intersection(live_before(function.body, Live())) - parameters
        self.unsure -= self.captured
        """There is a path on which these are read before they are assigned."""
        self.numbers = itertools.count()

    def change(self) -> None:
        function, first = self.function, self.function.body[0]
        positional = function.args.posonlyargs + function.args.args
        for node in in_scope(function.body):
            is_super = type(node) is ast.Call and getattr(node.func, "id", "") == "super"
            if is_super and self.owner and positional and not node.args:  # type: ignore[attr-defined]
                names = "__class__", positional[0].arg
                node.args = [placed(load(name), node) for name in names]  # type: ignore[attr-defined]
        if self.unsure:
            function.body = [_Checked(self.unsure).visit(each) for each in function.body]
        is_native = type(function) is ast.AsyncFunctionDef or _suspends(function.body)
        docstring = function.body[: ast.get_docstring(function, False) is not None]
        body = function.body[len(docstring) :]
        body = self.native(body, Live()) if is_native else self.block(body, Live(), is_top=True)
        # A bare annotation makes a name local without giving it a value.
        homes = [
            ast.AnnAssign(ast.Name(x, ast.Store()), ast.Constant(0), None, 1) for x in self.own
        ]
        start = self._declarations(self.globals | self.nonlocals) + homes
        function.body = [*docstring, *(placed(x, first) for x in start), *body] or [first]

    def _declarations(self, names: set[str]) -> list[Any]:
        kinds = (ast.Global, self.globals), (ast.Nonlocal, names - self.globals)
        return [kind(sorted(own)) for kind, own in kinds if own]

    def _spelled(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(mangled(name, self.owner) for name in sorted(names))

    def _variables(self, block: list[Any], live: Live, *more: frozenset[str]) -> Any:
        """The constant from which `control.variables.Variables` is made."""
        assigned = bound_names(block) & self.own
        groups = [x | live.at_error for x in (live.after, live.at_continue, live.at_break, *more)]
        groups = [assigned, self.captured, self.unsure, live.at_error, *groups]  # type: ignore[list-item]
        return tuple(self._spelled(assigned & names) for names in groups)

    def _function(self, block: list[Any], live: Live, at: Any, into: list[Any], *names: str) -> Any:
        """Adds to `into` a function that runs `block`, and gives its name."""
        if not block:
            return None
        assigned, name = bound_names(block), f"{PREFIX}{next(self.numbers)}"
        body = self._declarations(assigned) + self.block(block, live)
        into.append(function := definition(name, body, at, *names))
        function.own = self.own  # type: ignore[attr-defined]
        return load(name)

    def native(self, block: list[Any], live: Live) -> list[Any]:
        """For a generator, whose statements stay in its frame if they yield or exit."""
        done: list[Any] = []
        for statement, own in zip(block, _each_live(block, live), strict=True):
            if not (exits([statement]) or _suspends([statement])):
                done += self.block([statement], own)
                continue
            everything = frozenset(self.own)
            if getattr(statement, "handlers", None):
                statement.body = list(map(_tried_between_yields, statement.body))
            for holder in _holders(statement):
                for field in ("body", "orelse", "finalbody"):
                    if inner := getattr(holder, field, None):
                        changed = self.native(inner, Live(*[everything] * 3))
                        setattr(holder, field, changed or [placed(ast.Pass(), statement)])
            done.append(statement)
        return done

    def block(self, block: list[Any], live: Live, is_top: bool = False) -> list[Any]:
        """`is_top`: it is the body of the user's function, which returns a value and no `Exit`."""
        done: list[Any] = []
        for place, (statement, own) in enumerate(zip(block, _each_live(block, live), strict=True)):
            kind, rest = type(statement), block[place + 1 :]
            if kind is ast.Return:
                value = Conditions().visit(statement.value or placed(ast.Constant(None), statement))
                statement.value = value if is_top else hook("leave", statement, RETURN, value)
                return [*done, statement]
            if kind is ast.Break or kind is ast.Continue:
                way = hook("leave", statement, BREAK if kind is ast.Break else CONTINUE)
                return [*done, placed(ast.Return(way), statement)]
            if not exits([statement]):
                done += self._statement(statement, own)
                continue
            if kind is ast.If and (never_ends(statement.body) or never_ends(statement.orelse)):
                (statement.orelse if never_ends(statement.body) else statement.body).extend(rest)
                own, rest = live, []
            outcome = self._outcome(statement, own, done)
            outcome = self._then(outcome, rest, live, done)
            outcome = hook("result", statement, outcome) if is_top else outcome
            return [*done, placed(ast.Return(outcome), statement)]
        return done

    def _then(self, outcome: Any, rest: list[Any], live: Live, into: list[Any]) -> Any:
        if not rest:
            return outcome
        variables = self._variables(rest, live)
        return hook("then", rest[0], outcome, self._function(rest, live, rest[0], into), variables)

    def _statement(self, statement: Any, live: Live) -> list[Any]:
        """For one that does not exit."""
        kind, done = type(statement), []  # type: ignore[var-annotated]
        if kind is ast.Global or kind is ast.Nonlocal:
            return []
        if kind is ast.AnnAssign:
            if statement.value is None:
                return []
            statement = placed(ast.Assign([statement.target], statement.value), statement)
        elif kind is ast.Assert:
            error = ast.Call(load("AssertionError"), [statement.msg] if statement.msg else [], [])
            fails = ast.BoolOp(
                ast.And(), [load("__debug__"), ast.UnaryOp(ast.Not(), statement.test)]
            )
            raising = placed(ast.Raise(placed(error, statement)), statement)
            statement = placed(ast.If(fails, [raising], []), statement)
        if type(statement) in (ast.If, ast.For, ast.While):
            outcome = self._outcome(statement, live, done)
            return [*done, placed(ast.Expr(outcome), statement)]
        if _holders(statement):
            return self._guarded(statement, live)
        return [Conditions().visit(statement)]

    def _outcome(self, node: Any, live: Live, into: list[Any]) -> Any:
        """An expression that runs a compound statement."""
        if type(node) is ast.If:
            variables = self._variables(node.body + node.orelse, live)
            sides = [self._function(side, live, node, into) for side in (node.body, node.orelse)]
            return hook("branch", node, Conditions().test(node.test), *sides, variables)
        if type(node) not in (ast.For, ast.While):
            body = self._declarations(bound_names([node])) + self._guarded(node, live)
            into.append(function := definition(f"{PREFIX}{next(self.numbers)}", body, node))
            function.own = self.own  # type: ignore[attr-defined]
            return placed(ast.Call(hook("itself", node, load(function.name)), [], []), node)
        inside, has_else = liveness.in_loop(node, live), bool(node.orelse)
        needed = liveness.at_step(node, inside)
        if type(node) is ast.For:
            take = placed(ast.Assign([node.target], load(item := f"{PREFIX}item")), node.target)
            variables = self._variables([take, *node.body], inside, needed)
            body = self._function([take, *node.body], inside, node, into, item)
            loop = hook("for_loop", node, Conditions().header(node.iter), body, variables, has_else)
        else:
            variables = self._variables([node.test, *node.body], inside, needed)
            asks = self._declarations(bound_names([node.test]))
            asks.append(placed(ast.Return(Conditions().test(node.test)), node.test))
            into.append(test := definition(f"{PREFIX}{next(self.numbers)}", asks, node))
            test.own = self.own  # type: ignore[attr-defined]
            body = self._function(node.body, inside, node, into)
            loop = hook(
                "while_loop",
                node,
                None if liveness.is_endless(node) else load(test.name),
                body,
                variables,
                has_else,
            )
        return hook("joined", node, self._then(loop, node.orelse, live, into)) if has_else else loop

    def _guarded(self, node: Any, live: Live) -> list[Any]:
        """A `try`, `with` or `match`, which stays, around changed blocks."""
        inside, before = liveness.in_guarded(node, live), []  # type: ignore[var-annotated]
        is_try = hasattr(node, "handlers")
        if is_try and node.orelse and exits(node.body):
            # The body's `return` would skip the `else`, also where it only says that it has ended.
            own = inside._replace(after=live_before(node.orelse, inside))
            run = hook("itself", node, self._function(node.body, own, node, before))
            kept = ast.Name(name := f"{PREFIX}exit", ast.Store())
            node.body = [placed(ast.Assign([kept], ast.Call(run, [], [])), node)]
            following = self._then(load(name), node.orelse, inside, before)
            node.orelse, bodies = [placed(ast.Return(following), node)], node.handlers
        else:
            bodies = _holders(node)
            if is_try and node.orelse:
                inside = inside._replace(after=inside.after | live_before(node.orelse, inside))
                node.orelse = self.block(node.orelse, inside)
        for holder in bodies:
            holder.body = self.block(holder.body, inside) or [placed(ast.Pass(), node)]
        if is_try and node.finalbody:
            everything = Live(*[frozenset(self.own)] * 3)
            node.finalbody = self.block(node.finalbody, everything) or [placed(ast.Pass(), node)]
        if is_try and node.handlers:
            node.body = [_tried(node.body, node)]
        return [*before, node]


class _Checked(ast.NodeTransformer):
    """Sends the reads of variables that may have no value through a hook."""

    def __init__(self, names: set[str]) -> None:
        self.names = names

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*FUNCTIONS, ast.ClassDef)) else super().visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        is_unsure = type(node.ctx) is ast.Load and node.id in self.names
        return hook("bound", node, node, node.id) if is_unsure else node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if type(node.target) is not ast.Name or node.target.id not in self.names:
            return node
        old = self.visit(placed(load(node.target.id), node))
        result = hook(f"op_i{OPERATORS[type(node.op)]}", node, old, node.value)
        return placed(ast.Assign([node.target], result), node)


_OF_ARITHMETIC = "FloatingPointError", "RuntimeWarning", "Warning"


def _tried(block: list[Any], at: Any) -> Any:
    """Tells the checks in `block` that a handler may catch their errors."""
    kinds = [x.type for x in getattr(at, "handlers", ()) if x.type is not None]
    names = {x.id for kind in kinds for x in ast.walk(kind) if type(x) is ast.Name}
    manager = hook("trying", at, not names.isdisjoint(_OF_ARITHMETIC))
    statement: Any = placed(ast.With([ast.withitem(manager)], block), at)
    statement.ours = True
    return statement


def _tried_between_yields(statement: Any) -> Any:
    """The code that runs while a generator waits is not inside its `try`."""
    if not _suspends([statement]):
        return _tried([statement], statement)
    for holder in _holders(statement):
        holder.body = list(map(_tried_between_yields, holder.body))
    for node in () if _holders(statement) else list(in_scope([statement])):
        if type(node) is ast.Yield and node.value and can_move(node.value):
            node.value = hook("tried", node, thunk(node.value))
    return statement


def _each_live(block: list[Any], live: Live) -> list[Live]:
    """What is live after each statement."""
    found = [live]
    for statement in block[:0:-1]:
        found.append(live._replace(after=live_before([statement], found[-1])))
    return found[::-1][: len(block)]


def _holders(statement: Any) -> list[Any]:
    """The parts of a compound statement that have a `body`."""
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        return []
    parts = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    return [part for part in parts if hasattr(part, "body")]


def _suspends(block: list[Any]) -> bool:
    return any(isinstance(node, SUSPENSIONS) for node in in_scope(block))
