"""Reads from a function's bytecode which attributes and items it takes of each variable.

`rate * self.settings["scale"]` uses `rate` whole, and of `self` only `.settings["scale"]`. Bytecode
that is not understood counts as a use of the whole, which at worst watches too much.
"""

from __future__ import annotations

import collections
import dis
import functools
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_ALL_ATTRIBUTES = {"vars", "asdict", "astuple", "__dict__"}


class Use:
    """What is done with a value: its parts that are taken by name, and whether anything else is."""

    def __init__(self, is_whole: bool = False) -> None:
        self.is_whole = is_whole
        self.is_only_called = not is_whole
        """The code takes this attribute for a method, so a number of that name is not meant."""
        self.attributes: dict[str, Use] = collections.defaultdict(Use)
        self.items: dict[Any, Use] = collections.defaultdict(Use)


WHOLE = Use(is_whole=True)


class Uses(NamedTuple):
    """Those of a function and of the functions defined inside it."""

    globals: dict[str, Use]
    variables: dict[str, Use]
    """Parameters, locals and closure variables."""
    results: Use
    """What is taken of values without a name, such as the result of a call."""
    imports: set[str]
    computed_names: set[str]
    """What it names of `getattr` and the like, if it may read any attribute with them."""


@functools.lru_cache(maxsize=4096)
def uses_in(code: CodeType) -> Uses:
    uses = Uses(collections.defaultdict(Use), collections.defaultdict(Use), Use(), set(), set())
    _read(code, uses, {*code.co_varnames, *code.co_cellvars, *code.co_freevars})
    return uses


def _read(code: CodeType, uses: Uses, outer: set[str]) -> None:
    """`outer` are the variables that `code` shares with the outermost function."""
    steps: list[tuple[str, Any]] = [*_steps(code), *[("", None)] * 3]
    place = 0
    while place < len(steps):
        kind, argument = steps[place]
        if kind == "global":
            place = _follow(steps, place + 1, uses.globals[argument])
        elif kind == "variable":
            use = uses.variables[argument] if argument in outer else uses.results
            place = _follow(steps, place + 1, use)
        elif kind in ("attribute", "method"):
            place = _follow(steps, place, uses.results)
        else:
            uses.imports.update([argument] if kind == "IMPORT_NAME" else ())
            place += 1
    if "super" in code.co_names and code.co_argcount:
        uses.variables[code.co_varnames[0]].is_whole = True
    uses.computed_names.update(_ALL_ATTRIBUTES.intersection(code.co_names))
    if "getattr" in code.co_names:
        names = [x for kind, x in steps if kind == "constant" and type(x) is str]
        for name in names:
            uses.results.attributes[name].is_whole = True
            uses.results.attributes[name].is_only_called = False
        uses.computed_names.update(() if names else ["getattr"])
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _read(constant, uses, outer.intersection(constant.co_freevars))


def _follow(steps: list[tuple[str, Any]], place: int, use: Use) -> int:
    """Notes the path that begins at `place`, and gives the place after it."""
    while True:
        (kind, argument), (then, _), (last, count) = steps[place : place + 3]
        is_key = kind in ("constant", "variable", "global")
        if kind in ("attribute", "method"):
            use, place = use.attributes[argument], place + 1
            use.is_only_called &= kind == "method"
        elif kind == "constant" and then == "item" and type(argument) in (int, str):
            use, place = use.items[argument], place + 2
        elif kind == "COPY" and then == "attribute":
            return place + 2  # `a.b += c`, which reads `a.b` only to write it.
        elif kind == "STORE_ATTR":
            return place
        elif is_key and (then == "STORE_SUBSCR" or (then, last, count) == ("COPY", "COPY", 2)):
            return place + (kind == "constant")  # `a[i] = b` or `a[i] += b`.
        else:
            use.is_whole = True
            return place


def _steps(code: CodeType) -> Iterator[tuple[str, Any]]:
    """The instructions, with one word for what Python's versions spell in several ways."""
    cells = {*code.co_cellvars, *code.co_freevars}
    for each in dis.get_instructions(code):
        name, argument = each.opname, each.argval
        if each.is_jump_target:
            yield "", None  # The value may come from elsewhere.
        if name in _ATTRIBUTE_LOADS:
            yield from [("", None)] * (name == "LOAD_SUPER_ATTR")
            yield (
                "method" if name == "LOAD_METHOD" or "NULL" in each.argrepr else "attribute",
                argument,
            )
        elif name in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield "global", argument
        elif name.startswith("LOAD") and name.endswith("DEREF"):
            yield "variable", argument
        elif "LOAD_FAST" in name:
            names = argument if type(argument) is tuple else (argument,)
            for n, variable in enumerate(names):
                is_read = variable not in cells and (n > 0 or name.startswith("LOAD"))
                yield "variable" if is_read else "", variable
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            yield "constant", argument
        elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and each.argrepr == "[]"):
            yield "item", None
        elif name != "EXTENDED_ARG":
            yield name, argument
