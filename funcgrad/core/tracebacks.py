"""Takes our frames out of the traceback of an error that leaves a transform, and adds hints."""

from __future__ import annotations

import itertools
import os
from types import TracebackType

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.core.methods import ArrayMethods
from funcgrad.core.sources import Source, is_library_file, is_our_file

_HINTS = {
    "at": "Arrays can be written to: for x.at[i].set(v), write `y = x.copy()` and `y[i] = v`. For "
    "x.at[i].add(v), write np.add.at(y, i, v).",
    "detach": "Write funcgrad.stop_gradient(x).",
    **dict.fromkeys(
        ["backward", "grad", "requires_grad", "requires_grad_"],
        "Arrays keep no gradient. Write the computation as a function f, and call grad(f)(x).",
    ),
    **dict.fromkeys(
        ["numpy", "cpu", "block_until_ready"],
        "Leave it out: results are NumPy's arrays. For a value without its derivative, write "
        "funcgrad.stop_gradient(x).",
    ),
    "clone": "Write x.copy().",
    "unsqueeze": "Write np.expand_dims(x, axis).",
    "permute": "Write x.transpose(...).",
}
"""For the attributes of JAX's and PyTorch's arrays that people reach for."""


def add_hint(error: AttributeError) -> None:
    is_array = issubclass(type(error.obj), ArrayMethods | np.ndarray | np.generic)
    if is_array and error.name in _HINTS:
        entries = [
            x for x in entries_of(error) if not is_library_file(x.tb_frame.f_code.co_filename)
        ]
        source = Source(entries[-1].tb_frame.f_code, entries[-1].tb_lasti) if entries else None
        problem = f"uses .{error.name}, which NumPy's arrays do not have"
        # Without a name, Python suggests no other attribute that is spelled alike.
        error.args, error.name = (explain(problem, _HINTS[error.name], source),), None


def shorten(error: BaseException) -> None:
    """Call it where `error` is caught. Of our frames that one stays, and so does the one that
    raised, unless the exception is of our own and so says enough."""
    if os.environ.get("FUNCGRAD_FULL_TRACEBACKS", "0") != "0":
        return
    for each in chain_of(error):
        entries = entries_of(each)
        kept = entries[:1] + [
            x for x in entries[1:] if not is_our_file(x.tb_frame.f_code.co_filename)
        ]
        is_explained = type(each).__module__.startswith("funcgrad")
        if kept and kept[-1] is not entries[-1] and not is_explained:
            kept.append(entries[-1])
        for outer, inner in itertools.zip_longest(kept, kept[1:]):
            outer.tb_next = inner


def chain_of(error: BaseException) -> list[BaseException]:
    """It, and the errors that it was raised over."""
    chain: list[BaseException] = []
    each: BaseException | None = error
    while each is not None and not any(each is x for x in chain):
        chain.append(each)
        each = each.__cause__ or each.__context__
    return chain


def entries_of(error: BaseException) -> list[TracebackType]:
    found, entry = [], error.__traceback__
    while entry is not None:
        found.append(entry)
        entry = entry.tb_next
    return found
