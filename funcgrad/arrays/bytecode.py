"""What the user's code is doing at this moment, where Python's protocols do not say.

Each question is answered from the bytecode of a frame. Were a later Python to compile these forms
differently, the answer would be no, which at worst brings back an error.
"""

from __future__ import annotations

import dis
import functools
from types import CodeType, FrameType

_CALLS = ("PRECALL", "KW_NAMES", "CALL", "CALL_KW", "CALL_FUNCTION_EX")
_COPY_BOTH = bytes([dis.opmap["COPY"], 2]) * 2
_PERCENT = next(
    bytes([each.opcode, each.arg or 0])
    for each in dis.get_instructions(lambda a, b: a % b)
    if each.opname == "BINARY_OP"
)


def _offset(frame: FrameType) -> int:
    """Where the running instruction starts. In hot code, `f_lasti` may be in the cache after it."""
    code, offset = frame.f_code.co_code, frame.f_lasti
    while code[offset] == dis.opmap["CACHE"]:
        offset -= 2
    return offset


def is_formatting(frame: FrameType) -> bool:
    """`text % value`."""
    return frame.f_code.co_code.startswith(_PERCENT, _offset(frame))


def is_updating(frame: FrameType) -> bool:
    """The read of `a[key]` that `a[key] += b` begins with."""
    return frame.f_code.co_code.endswith(_COPY_BOTH, 0, _offset(frame))


def is_in_compiled_shuffle(frame: FrameType) -> bool:
    """NumPy's `shuffle` has no frame, so its assignments seem to come from the call to it."""
    code = frame.f_code
    return "shuffle" in code.co_names and dis.opname[code.co_code[_offset(frame)]] in _CALLS


def is_calling_attribute(frame: FrameType) -> bool:
    """The read of `module.name` in `module.name(...)`."""
    return _offset(frame) in _called_attributes(frame.f_code)


def is_probing(frame: FrameType) -> bool:
    """A call of `hasattr` or `getattr`."""
    return _offset(frame) in _probes(frame.f_code)


@functools.lru_cache(256)
def _probes(code: CodeType) -> set[int]:
    placed = [(x, x.positions) for x in dis.get_instructions(code) if x.positions]
    starts = {
        (place.lineno, place.col_offset)
        for each, place in placed
        if each.argval in ("hasattr", "getattr") and place.col_offset is not None
    }
    calls = [(each, place) for each, place in placed if each.opname in _CALLS]
    return {each.offset for each, place in calls if (place.lineno, place.col_offset) in starts}


@functools.lru_cache(256)
def _called_attributes(code: CodeType) -> set[int]:
    """A call starts in the source where its function does, and no other step between them does."""
    found: set[int] = set()
    latest: dict[tuple[int | None, int | None], dis.Instruction] = {}
    for each in dis.get_instructions(code):
        is_step = each.opname not in ("PUSH_NULL", "LOAD_CONST")  # The latter: names of keywords.
        if each.positions and each.positions.col_offset is not None and is_step:
            before = latest.get(start := (each.positions.lineno, each.positions.col_offset))
            if each.opname in _CALLS and before and before.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                found.add(before.offset)
            latest[start] = each
    return found
