"""What the report tells a user to change, for each kind of reason."""

from __future__ import annotations

_BY_PHRASE = {
    "may or may not share": "Give each variable an array or list of its own, with `.copy()`.",
    "are the same": "Compare indices or values, and not objects with `is`.",
    "whose result may change": "Draw or read all the values before the loop, and index them.",
    "more of them afterwards": "Give the later draws a generator of their own.",
    "a dict": "Use a list or an array.",
    "an iterator": "Make a list or an array of its items first.",
    "several objects": "Use a number for the mode, and `np.inf` or a flag in place of None.",
    "objects that": "Keep the objects' numbers in arrays, with a row for each object.",
    "`try` may catch": "Test for that case with `if`, in place of catching the error.",
    "integer": "Use a float if the number need not be exact, or keep it below 2**62.",
    "recursion": "Write it as a loop.",
    "keeps growing": "Append to a list, or fill an array of the final size.",
    " either ": "Keep it of one type and shape, as with `np.inf` in place of None.",
    "changes what": "Use a list or an array that keeps its size.",
    "whose size varies": "Keep the full size, and use np.where for the elements that count.",
    "a list": "Use an array of the final size, and count how much of it is filled.",
    "as a size or a Python index": "If it rarely changes, make it a static argument.",
    "to int": "If it is a size, use one that is fixed, and a mask for what counts.",
}


def advised(reason: str) -> str:
    """`reason` as the end of a sentence, and then what to do about it, if we know."""
    advice = next((text for phrase, text in _BY_PHRASE.items() if phrase in reason), "")
    return f"{reason}. {advice}".strip()
