"""What a converted body prints or raises happens when the program runs, with that run's values.

Until then, a traced value in a text is a marker that stands for it.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import re
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, is_unknown, new_traced_array, unwrap
from funcgrad.core.errors import ConcretizationError, explain
from funcgrad.core.ir import Array
from funcgrad.core.sources import Source
from funcgrad.core.trace import check_alive, current_trace
from funcgrad.core.tracer import concrete, known_contents
from funcgrad.primitives.checks import check_primitive, interception
from funcgrad.transforms.callbacks import print_later
from funcgrad.transforms.jit.paths import Restart, path_trace
from funcgrad.transforms.traceable import foreign, operators
from funcgrad.transforms.traceable.builtin_functions import in_transform
from funcgrad.transforms.traceable.calls import BY_HOME, callee, special
from funcgrad.transforms.traceable.control.bodies import recorded
from funcgrad.transforms.traceable.control.choices import exactly
from funcgrad.transforms.traceable.journal import Journal, journal
from funcgrad.transforms.traceable.scalar_maths import holds_after_all
from funcgrad.transforms.traceable.shadows import ATOMS, mapped, ordinary
from funcgrad.transforms.traceable.swaps import Home, swaps

_MARKER = re.compile("\ue000(\\d+)\ue001")
_FIELD = re.compile(r"%[-+ #0]*\d*(?:\.\d+)?[a-zA-Z]|%%")
_REPORTING = frozenset(["print", "pprint", "write", "flush", "warn", "debug", "info", "warning",
                        "error", "critical", "log"])  # fmt: skip
_READERS = frozenset([len, int, float, complex, list, tuple, set, frozenset, sorted, reversed, ord,
                      enumerate, zip, map, filter, iter, min, max, getattr, hasattr,
                      setattr, delattr])  # fmt: skip
_PASSING_ON = "format", "join"
_numbers = itertools.count()
Filler = Callable[[Iterator[Any]], Any]


def _texts(book: Journal) -> dict[Any, Any]:
    return [*book.levels()][-1].memos


def _has_unknown(value: Any) -> bool:
    found: list[bool] = []
    mapped(lambda x: found.append(is_unknown(x)) or x, value)  # type: ignore[func-returns-value]
    return any(found)


def _later(value: Any, render: Callable[[Any], str], book: Journal) -> str:
    if type(value) is TracedArray and value.__class__ is int and not book.converting:
        return render(int(value))  # It may well be part of a name.
    _texts(book)[number := str(next(_numbers))] = render, *_captured(value, book)
    return f"\ue000{number}\ue001"


def _captured(value: Any, book: Journal) -> tuple[Filler, list[Any]]:
    """The traced arrays in `value`, and a function that makes it again from plain ones."""
    kind = type(value)
    if kind is TracedArray:
        return next, [new_traced_array(contents(value), current_trace.get(), value._weak)]
    if kind is str and "\ue000" in value:
        pieces = _MARKER.split(value)
        found = [_texts(book)[number] for number in pieces[1::2]]

        def fill(values: Iterator[Any]) -> str:
            shown = [render(inner(values)) for render, inner, _ in found]
            return "".join(a + b for a, b in zip(pieces[::2], [*shown, ""], strict=True))

        return fill, [x for *_, arrays in found for x in arrays]
    if kind in (list, tuple, dict):
        keys, parts = (
            list(value),
            [_captured(x, book) for x in (value.values() if kind is dict else value)],
        )

        def rebuild(values: Iterator[Any]) -> Any:
            items = [inner(values) for inner, _ in parts]
            return dict(zip(keys, items, strict=True)) if kind is dict else kind(items)

        return rebuild, [x for _, arrays in parts for x in arrays]
    kept = value.copy() if kind is np.ndarray else value
    return lambda _: kept, []


def _plain(array: Any, value: Array) -> Any:
    return value.item() if array._weak else value


def realised(value: Any, book: Journal) -> Any:
    """`value` with the true text for each marker, for which the values are guarded."""
    if not _texts(book):
        return value
    if type(value) in (list, tuple, dict):
        items = value.values() if type(value) is dict else value
        made = [realised(x, book) for x in items]
        if all(a is b for a, b in zip(made, items, strict=True)):
            return value
        return dict(zip(value, made, strict=True)) if type(value) is dict else type(value)(made)
    if type(value) is not str or "\ue000" not in value:
        return value
    fill, arrays = _captured(value, book)
    values = [concrete(contents(x), "makes a text of a traced value") for x in arrays]
    for each in values:
        book.note_shown(each)
    return fill(map(_plain, arrays, values))


def readable(value: Any) -> Any:
    """`value`, or if it is a text whose characters are about to be looked at, the true one."""
    value = exactly(value)
    is_marked = type(value) is str and "\ue000" in value
    return realised(value, book) if is_marked and (book := journal()) else value


def reading_texts(function: Any) -> Any:
    """What to call for a builtin such as `len`, or a method of a text."""
    if type(function) not in (BuiltinFunctionType, type) or function.__name__ in _PASSING_ON:
        return None
    owner = getattr(function, "__self__", None)
    is_reader = type(owner) is str or function in _READERS
    if not is_reader or journal() is None:  # Its arguments, still to come, may make a marker.
        return None
    if type(owner) is str:
        function = getattr(readable(owner), function.__name__)
    return lambda *args, **kwargs: callee(function)(*map(readable, args), **kwargs)


class _Shown:
    def __init__(self, value: Any, book: Journal) -> None:
        self.value, self.book = value, book

    def __format__(self, spec: str) -> str:
        return _later(self.value, lambda x: format(x, spec), self.book)

    def __str__(self) -> str:
        return _later(self.value, str, self.book)

    def __repr__(self) -> str:
        return _later(self.value, repr, self.book)


def shown(value: Any) -> Any:
    """What to format in place of `value`."""
    if type(value) in ATOMS or (book := journal()) is None:
        return value
    value = ordinary(value, book)
    return _Shown(value, book) if book.staged and _has_unknown(value) else value


@in_transform(str, repr, format, ascii)
def _text(original: Any, book: Journal, /, *args: Any, **kwargs: Any) -> Any:
    name = "__str__" if original is str else f"__{original.__name__}__"
    if args and not kwargs and type(args[0]) not in ATOMS and (own := special(args[0], name)):
        return own(*(args[1:] or [""] * (original is format)))
    return original(*map(shown, args[:1]), *args[1:], **kwargs)


def _percent(text: str, values: Any) -> Any:
    given = values if type(values) is tuple else (values,)
    fields = [x for x in _FIELD.findall(text) if x != "%%"]
    book: Any = journal()
    if not _has_unknown(given := ordinary(given, book)) or len(fields) != len(given):
        return text % ordinary(values, book)
    rest = iter(given)

    def filled(field: re.Match[str]) -> str:
        if field[0] == "%%":
            return "%"
        render = lambda x: field[0] % (x,)  # noqa: E731
        return _later(value, render, book) if _has_unknown(value := next(rest)) else render(value)

    return _FIELD.sub(filled, text)


def _reporting(function: Any, book: Journal) -> Any:
    name, owner = function.__name__, getattr(function, "__self__", None)
    if not book.staged or name not in _REPORTING:
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        stream = owner if name in ("write", "flush") else kwargs.get("file") or sys.stdout
        if stream is not sys.stdout and stream is not sys.stderr:
            return foreign.as_it_is(function, book)(*args, **kwargs)
        fill, arrays = _captured(ordinary((args, kwargs), book), book)
        if not book.converting and not any(map(is_unknown, arrays)):
            args, kwargs = fill(_plain(x, known_contents(contents(x))) for x in arrays)
            return function(*args, **kwargs)
        is_logger = function.__module__ == "logging" and name != "log"
        logger = args[0] if args and isinstance(args[0], logging.Logger) else logging.root
        if is_logger and not logger.isEnabledFor(getattr(logging, name.upper(), logging.ERROR)):
            return None

        def report(*values: Any) -> None:
            given, named = fill(iter(values))
            function(*given, **named)

        return print_later(report, *arrays)

    return call


@swaps(print)
def _print(*args: Any, **kwargs: Any) -> None:
    if (book := journal()) is None:
        return print(*args, **kwargs)
    _reporting(print, book)(*ordinary(args, book), **kwargs)


def _progress(function: Any, book: Journal) -> Any:
    """A compiled loop does not advance a bar, nor show it a value."""
    is_method = not isinstance(function, type) and "." in getattr(function, "__qualname__", "")

    def call(*args: Any, **kwargs: Any) -> Any:
        is_skipped = is_method and not function.__name__.startswith("_")
        if is_skipped and (book.converting or _captured((args, kwargs), book)[1]):
            return None
        return function(*args, **kwargs)

    return call if book.staged else function


BY_HOME[Home.OUTPUT], BY_HOME[Home.PROGRESS] = _reporting, _progress
operators.TEXT["mod"] = _percent
foreign.TEXT.update(realised=realised, shown=shown)


def _raised(error: Exception, fill: Filler, arrays: Any, source: Source, *values: Any) -> Exception:
    args, members = fill(_plain(*pair) for pair in zip(arrays, values, strict=True))
    made = type(error).__new__(type(error), *args)
    made.args = args
    vars(made).update(members)
    made.add_note(explain("has raised it", "", source).strip())
    return made


def raise_later(error: Exception) -> bool:
    """Records that the program raises `error` here. Returns False if that cannot be done."""
    book, last = journal(), error.__traceback__
    assert book is not None and last is not None
    fill, arrays = _captured(ordinary((error.args, vars(error)), book), book)
    if interception.get() is not None or any(x.shape for x in arrays):
        return False
    while last.tb_next is not None:
        last = last.tb_next
    source = Source(last.tb_frame.f_code, last.tb_lasti)
    for value in (values := [unwrap(x) for x in arrays]):
        check_alive(value)
    raising = functools.partial(_raised, error.with_traceback(None), fill, arrays, source)
    check_primitive(np.True_, *values, error=raising)
    return True


def _catchable(failed: Array, *details: Array, error: Any) -> None:
    """A check that a `try` may catch. If a run fails it, it is made while tracing from then on."""
    if holds_after_all(failed, "raises an error that a `try` may catch"):
        values = [concrete(x, "raises an error that a `try` may catch") for x in (failed, *details)]
        check_primitive.evaluate(*values, error=error)


@contextlib.contextmanager
def trying(minds_arithmetic: bool = False) -> Iterator[None]:
    """`minds_arithmetic`: a handler awaits an overflow or the like, which only NumPy reports."""
    token, before = interception.set(_catchable), minds_arithmetic and recorded()
    try:
        yield
    except NameError as error:
        if "cannot access free variable" not in str(error):
            raise
        raise UnboundLocalError(*error.args) from None  # It is a local of the user's function.
    finally:
        interception.reset(token)
    if minds_arithmetic and recorded() > before and path_trace() is not None:
        problem = "catches NumPy's floating-point errors, which compiled code does not raise"
        raise Restart(ConcretizationError(explain(problem, "Test the result with np.isfinite.")))
