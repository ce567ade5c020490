"""Cuts a module into parts that LLVM can compile at the same time.

    main calls f0, f1     ->     main calls f0, links[n]   |   f1

A part reaches the functions of another through its table of links, so it may lie anywhere in
memory. A function that is inlined goes with each of its callers.
"""

from __future__ import annotations

import math
import re
from collections.abc import Container
from typing import NamedTuple

from funcgrad.compiler.llvm.builder import AS_IT_IS, Module, link_load

_LINES_FOR_A_PART = 50
"""To set one up and load it takes as long as to compile so many, and threads cannot share that."""

_MOST_LINES, _PARTS_FOR_A_THREAD = 1500, 4
"""Several parts for each thread make up for wrong estimates."""

_LINES_FOR_A_FUNCTION, _LINES_FOR_A_LOOP = 15, 12
_LINES_LEFT_AS_THEY_ARE = 5
"""So many lines of a function that is not optimised cost as much as one."""

_NAME, _PRIVATE = re.compile(r"@\w+"), re.compile(r"@f\d+")


class Part(NamedTuple):
    text: str
    exports: tuple[str, ...]
    """Their addresses follow the module's own links in every part's table, part by part."""


class _Uses(NamedTuple):
    inlined: list[str]
    others: list[tuple[int, str]]
    """The functions that it calls or passes on, each with the start of that line."""


def _uses(definition: str, functions: Container[str]) -> _Uses:
    found = _Uses([], [])
    for match in _NAME.finditer(definition, definition.index("\n")):
        if match[0] not in functions:
            continue
        if definition.endswith("alwaysinline", 0, definition.index("\n", match.end())):
            found.inlined.append(match[0])
        else:
            found.others.append((definition.rindex("\n", 0, match.start()) + 1, match[0]))
    return found


def _linked(definition: str, uses: _Uses, places: dict[str, int]) -> str:
    """With a load from the table before each line that names a function of another part."""
    pieces, done, count = [], 0, 0
    for start, name in uses.others:
        if name in places:
            if start >= done:
                end = definition.index("\n", start)
                pieces += [definition[done:start], definition[start:end]]
                done = end
            loaded = f"%l{(count := count + 1)}"
            line = re.sub(rf"{name}\b", loaded, pieces.pop(), count=1)
            pieces += [f"{loaded} = {link_load(places[name])}\n", line]
    return "".join([*pieces, definition[done:]])


def _shares(weights: dict[str, int], threads: int) -> list[list[str]]:
    """Groups of about equal weight, the heaviest first."""
    total = sum(weights.values())
    count = threads * min(max(total // (threads * _MOST_LINES), 1), _PARTS_FOR_A_THREAD)
    count = min(count, math.isqrt(total // _LINES_FOR_A_PART), len(weights)) if threads > 1 else 1
    groups: list[tuple[int, list[str]]] = [(0, [])] * max(count, 1)
    for name in sorted(weights, key=weights.__getitem__, reverse=True):
        weight, names = groups.pop(groups.index(min(groups)))
        groups.append((weight + weights[name], [*names, name]))
    return [names for _, names in sorted(groups, reverse=True)]


def split(module: Module, threads: int) -> list[Part]:
    definitions = module.definitions
    uses = {name: _uses(text, definitions) for name, text in definitions.items()}
    lines: dict[str, int] = {}
    bodies: dict[str, set[str]] = {}
    for name, text in definitions.items():  # A function is defined before those that use it.
        own = text.count("\n") + _LINES_FOR_A_LOOP * text.count("add nsw")
        own //= _LINES_LEFT_AS_THEY_ARE if AS_IT_IS in text[: text.index("\n")] else 1
        lines[name] = own + sum(lines[each] for each in uses[name].inlined)
        bodies[name] = {name}.union(*[bodies[each] for each in set(uses[name].inlined)])
    public = {name for name in definitions if not _PRIVATE.fullmatch(name)}
    called = {name for each in uses.values() for _, name in each.others}
    roots = [name for name in definitions if name in public or name in called]
    groups = _shares({name: lines[name] + _LINES_FOR_A_FUNCTION for name in roots}, threads)
    contents = [set().union(*map(bodies.__getitem__, group)) for group in groups]
    lacking = [{x for name in names for _, x in uses[name].others} - names for names in contents]
    exported = public.union(*lacking)
    exports = [[name for name in group if name in exported] for group in groups]
    order = [name for names in exports for name in names]
    places = {name: place for place, name in enumerate(order, len(module.links))}
    parts = []
    for names, foreign, offered in zip(contents, lacking, exports, strict=True):
        far = {name: places[name] for name in foreign}
        texts = {x: _linked(text, uses[x], far) for x, text in definitions.items() if x in names}
        text = module.text(texts, offered, len(module.links) + len(order))
        parts.append(Part(text, tuple(name[1:] for name in offered)))
    return parts
