"""Tries every keyword of each function, and awkward inputs, against NumPy or SciPy itself.

    python -m tests.sweep [part of a row's name ...]

The calls that a row makes are the starting points. Each is repeated with one keyword changed, or
with a NaN, an infinity, ties, zeros or an axis of length one in its arrays. If the library gives an
answer, ours must be the same, or an error that names the caller's line. `test_sweep.py` runs a
sample of the rows.
"""

import importlib
import inspect
import pkgutil
import re
import sys
import warnings
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

import funcgrad as fg
from funcgrad.arrays.dispatch import call_function
from funcgrad.arrays.traced_array import TracedArray, contents
from funcgrad.core.dispatch import IMPLEMENTATIONS, qualified_name
from funcgrad.core.tracer import Tracer, concrete
from tests import catalogue, rows
from tests.harness import is_inexact
from tests.sweep_exceptions import is_excused

CALLS_OF_EACH_FUNCTION = 3
VALUES = {
    "axis": [0, -1, None, (0, -1)],
    "axes": [(0,), (-1, 0)],
    "dtype": [np.float32, np.complex128, np.int64],
    "keepdims": [True],
    "initial": [0.5],
    "where": [False],
    "ddof": [1, 9],
    "order": ["F", 0, 1, 2],
    "ord": [0, 1, 2, -1, 3, np.inf, -np.inf, "fro", "nuc"],
    "norm": ["ortho", "forward"],
    "nan_policy": ["omit", "raise"],
    "cval": [np.nan],
}
"""By a keyword's name, beside what its default and its documentation suggest."""
UNSET = [True, 0, 1, 2, -1, 0.5]
"""For a keyword whose default is None, and so says nothing."""
SKIPPED = {
    "out",
    "output",
    "like",
    "device",
    "workers",
    "plan",
    "subok",
    "copy",
    "kind",
    "stable",
    "disp",
    "verbose",
}
"""They change where a result is kept or how it is computed, and not what it is."""


@dataclass(frozen=True)
class Call:
    function: object
    args: tuple
    options: dict
    name: str
    is_row: bool = False

    def arrays(self):
        return [x for x in fg.tree.leaves((self.args, self.options)) if is_traceable(x)]

    def with_arrays(self, arrays):
        rest = iter(arrays)
        args, options = fg.tree.map(
            lambda x: next(rest) if is_traceable(x) else x, (self.args, self.options)
        )
        return replace(self, args=args, options=options)

    def plain(self):
        copy = self.with_arrays([x.copy() for x in self.arrays()])
        return numbers(self.function(*copy.args, **copy.options))

    def traced(self, *arrays):
        call = self.with_arrays([x.copy() for x in arrays])
        if self.is_row or isinstance(self.function, np.ufunc):
            return numbers(self.function(*call.args, **call.options))
        return numbers(call_function(self.function, call.args, dict(call.options)))

    def differentiated(self):
        return fg.vjp(lambda *xs: ((), self.traced(*xs)), *self.arrays(), has_aux=True)[2]


def is_traceable(x):
    return isinstance(x, np.ndarray | np.generic) and is_inexact(x)


def numbers(result):
    leaves = fg.tree.leaves(result, lambda x: hasattr(x, "toarray"))
    return [x.toarray() if hasattr(x, "toarray") else x for x in leaves if is_numeric(x)]


def is_numeric(x):
    return isinstance(x, np.ndarray | np.generic | int | float | complex) or hasattr(x, "toarray")


def known(x):
    x = contents(x) if type(x) is TracedArray else x
    return np.array(concrete(x, ""))[()] if isinstance(x, Tracer) else x


def calls_of(case):
    """The registered functions that the row calls with traced values, or else the row itself."""
    args, found, depth = case.draw(np.random.default_rng(0)), [], []

    def noting(function, rule):
        def noted(*args, **options):
            if not depth and function in case.covers:
                given = fg.tree.map(known, (args, options))
                found.append(Call(function, *given, qualified_name(function)))
            depth.append(function)
            try:
                return rule(*args, **options)
            finally:
                depth.pop()

        noted.__wrapped__ = getattr(rule, "__wrapped__", rule)
        return noted

    rules = {f: noting(f, IMPLEMENTATIONS[f]) for f in IMPLEMENTATIONS if f in case.covers}
    whole = Call(case.together(), tuple(args), {}, f"row {case.name}", is_row=True)
    if not whole.arrays():
        return []
    with mock.patch.dict(IMPLEMENTATIONS, rules):
        whole.differentiated()
    chosen = []
    for function in rules:
        own = [call for call in found if call.function is function and call.arrays()]
        chosen += own[:: -(-len(own) // CALLS_OF_EACH_FUNCTION) or 1]
    return chosen if len({call.function for call in chosen}) == len(rules) > 0 else [*chosen, whole]


def documented_choices(function, keyword):
    """The quoted words in the keyword's entry of the docstring, such as `mode : {'full', ...}`."""
    text = inspect.getdoc(function) or ""
    entry = re.search(rf"(?m)^{keyword} ?:(.*(\n( .*)?$)*)", text)
    words = re.findall(r"""['"`]([A-Za-z][\w-]*)['"`]""", entry[1]) if entry else []
    return list(dict.fromkeys(words))[:24]


def candidates(function, parameter):
    default, values = parameter.default, VALUES.get(parameter.name, [])
    if isinstance(default, bool):
        return [not default]
    if isinstance(default, int | float):
        return [*values, default + 1, default - 1, default + 2]
    if isinstance(default, str):
        return [*values, *documented_choices(function, parameter.name)]
    return values or [*UNSET, *documented_choices(function, parameter.name)]


def with_keywords(call):
    if call.is_row or isinstance(call.function, np.ufunc):
        return
    try:
        signature = inspect.signature(call.function)
        given = signature.bind(*call.args, **call.options)
    except (TypeError, ValueError):
        return
    for name, parameter in signature.parameters.items():
        if parameter.default is parameter.empty or name in SKIPPED or "overwrite" in name:
            continue
        for value in candidates(call.function, parameter):
            changed = inspect.BoundArguments(signature, {**given.arguments, name: value})
            yield f"{name}={value!r}", replace(call, args=changed.args, options=changed.kwargs)


def one_entry(value):
    def change(x):
        x = np.array(x)
        x.flat[x.size // 2 : x.size // 2 + 1] = value
        return x[()]

    return change


CHANGES = {
    "nan": one_entry(np.nan),
    "inf": one_entry(np.inf),
    "-inf": one_entry(-np.inf),
    "zero": one_entry(0),
    "ties": lambda x: np.ceil(x.real).astype(x.dtype),
    "equal": lambda x: np.full_like(x, 0.1)[()],
    "zeros": lambda x: np.zeros_like(x)[()],
}


def with_awkward_values(call):
    arrays = call.arrays()
    for label, change in CHANGES.items():
        for n, x in enumerate(arrays):
            yield f"{label} in {n}", call.with_arrays([*arrays[:n], change(x), *arrays[n + 1 :]])
        if len(arrays) > 1:
            yield f"{label} in all", call.with_arrays(map(change, arrays))


def with_short_axes(call):
    arrays = call.arrays()
    for size in sorted({size for x in arrays for size in x.shape if size > 1}):
        cut = [x[tuple(slice(1 if own == size else own) for own in x.shape)] for x in arrays]
        yield f"1 for {size}", call.with_arrays(cut)


def difference(call, run, slack):
    """What is wrong with `run(call)`, if anything."""
    try:
        expected = call.plain()
    except Exception:
        return None
    try:
        found = run(call)
    except Exception as error:
        names_line = re.search(r"\.py:\d+", str(error))
        return None if names_line else f"error: {error!r}"[:200]
    if len(found) != len(expected):
        return f"count: {len(found)} results for {len(expected)}"
    pairs = zip(map(np.asarray, found), map(np.asarray, expected), strict=True)
    return next(filter(None, (mismatch(*pair, slack) for pair in pairs)), None)


def mismatch(ours, theirs, slack):
    """Whether infinities cancel to NaN hangs on the order of the arithmetic. So where the library
    has NaN, or any complex number that is not finite, ours need only not be finite."""
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"type: {ours.dtype}{ours.shape} for {theirs.dtype}{theirs.shape}"
    is_right = ours == theirs
    if is_inexact(theirs):
        tolerance = slack * {2: 1e-2, 4: 3e-5}.get(theirs.real.itemsize, 1e-9)
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        is_lost = ~np.isfinite(theirs) if theirs.dtype.kind == "c" else np.isnan(theirs)
        is_right |= (np.abs(ours - theirs) <= tolerance * scale) | (is_lost & ~np.isfinite(ours))
    if np.all(is_right):
        return None
    ours, theirs = ours[~is_right], theirs[~is_right]
    place = np.argmax(np.isfinite(ours) * 2 + np.isfinite(theirs))
    ours, theirs = ours[place], theirs[place]
    kind = "value" if np.isfinite(ours) else "spread" if np.isfinite(theirs) else "infinity"
    return f"{kind}: {ours:.6g} for {theirs:.6g}"


def faults(name, case):
    """A line for each variant of the row's calls on which we differ from the library."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for call in calls_of(case):
            compiled = fg.jit(lambda *xs, call=call: call.traced(*xs))
            awkward = list(with_awkward_values(call))
            trials = [
                (label, variant, Call.differentiated)
                for label, variant in (*awkward, *with_keywords(call), *with_short_axes(call))
            ]
            trials += [
                (f"{label}, jit", variant, lambda call, run=compiled: run(*call.arrays()))
                for label, variant in awkward * case.static
            ]
            subject, failed = f"{name}: {call.name}", set()
            for label, variant, run in trials:
                if is_excused(subject, label) or label.removesuffix(", jit") in failed:
                    continue
                if fault := difference(variant, run, case.slack):
                    failed.add(label)
                    yield f"{subject}, {label}: {fault}"


def all_rows():
    catalogue.load_everything()
    return [
        (f"{module.name}-{case.name}", case)
        for module in pkgutil.iter_modules(rows.__path__)
        for case in importlib.import_module(f"tests.rows.{module.name}").CASES
    ]


def main(parts):
    count = 0
    for name, case in all_rows():
        if not parts or any(part in name for part in parts):
            for fault in faults(name, case):
                count += 1
                print(fault, flush=True)
    return bool(count)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
