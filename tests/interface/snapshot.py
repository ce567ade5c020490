"""The stored list of what has been made public, and the ways in which today's may fall short."""

import ast
import re
from pathlib import Path

from tests.interface.names import is_installed, public_signatures, traced_names

PATH = Path(__file__).with_name("snapshot.txt")


def stored():
    """From each name to its signature."""
    lines = PATH.read_text(encoding="utf-8").splitlines() if PATH.exists() else []
    return dict(re.fullmatch(r"([\w.]+)(.*)", line).groups() for line in lines)


def current():
    return public_signatures() | dict.fromkeys(traced_names(), "")


def losses(old, new):
    """A line for each name that is gone, and for each call that would no longer mean the same."""
    found = []
    for name, before in old.items():
        if name in new:
            found += [f"{name}: {fault}" for fault in narrowings(before, new[name])]
        elif not name.startswith(("numpy.", "scipy.")) or is_installed(name):
            found.append(f"{name} is gone")
    return found


def _parameters(signature):
    """The positional names, the names that can be keywords, the defaults, and the stars."""
    given = ast.parse(f"def f{signature}: ...").body[0].args
    positional = [each.arg for each in given.posonlyargs + given.args]
    keyword_only = [each.arg for each in given.kwonlyargs]
    pairs = [
        *zip(positional[::-1], given.defaults[::-1], strict=False),
        *zip(keyword_only, given.kw_defaults, strict=True),
    ]
    defaults = {name: ast.unparse(value) for name, value in pairs if value is not None}
    stars = {star for star, arg in (("*args", given.vararg), ("**kwargs", given.kwarg)) if arg}
    return positional, positional[len(given.posonlyargs) :] + keyword_only, defaults, stars


def narrowings(before, after):
    if not before or not after:
        return [] if before == after else ["changed between a method and an attribute"]
    positional, keywords, defaults, stars = _parameters(before)
    new_positional, new_keywords, new_defaults, new_stars = _parameters(after)
    # A parameter that is only positional may change its name.
    pairs = zip(positional, new_positional, strict=False)
    renamed = {name: name for name in keywords} | {a: b for a, b in pairs if a not in keywords}
    faults = [f"{star} is gone" for star in stars - new_stars]
    faults += [f"{name} is no keyword" for name in keywords if name not in new_keywords]
    leading = new_positional if "*args" in stars else new_positional[: len(positional)]
    if [renamed.get(name) for name in positional] != leading:
        faults.append("the positional parameters have moved")
    for name, default in defaults.items():
        if new_defaults.get(renamed.get(name)) != default:
            faults.append(f"the default of {name} is not {default}")
    added = {*new_positional, *new_keywords}.difference(renamed.values(), new_defaults)
    return faults + [f"{name} is new and required" for name in sorted(added)]


def extend():
    """Stores new names and wider signatures. What was lost stays, and so keeps failing."""
    old = stored()
    kept = {name: x for name, x in current().items() if not narrowings(old.get(name, x), x)}
    lines = [name + signature + "\n" for name, signature in sorted((old | kept).items())]
    PATH.write_text("".join(lines), encoding="utf-8")
