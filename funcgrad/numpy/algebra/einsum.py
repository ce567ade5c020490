"""`einsum`, as diagonals and sums of single operands, then products of two at a time."""

from __future__ import annotations

import functools
import operator
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.dispatch import store
from funcgrad.arrays.registry import implements
from funcgrad.arrays.traced_array import TracedArray, holds_traced_array, unwrap, wrap
from funcgrad.arrays.views import view_of
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Shape
from funcgrad.numpy.functions.shaping import outline
from funcgrad.primitives.casts import cast, result_type
from funcgrad.primitives.contraction import Names, contract
from funcgrad.primitives.reductions import reduce_sum
from funcgrad.primitives.shapes import asarray, holds_tracer, reshape, transpose

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
"""In the order of the numbers that stand for them, which is also that of an implicit result."""

_MOST_FOR_FULL_SEARCH = 5


class Term(NamedTuple):
    """An array and a label for each axis. Those under an ellipsis are negative, from the right."""

    array: Array
    labels: Names


def _invalid(problem: str, fix: str) -> Exception:
    return StructureError(explain(f"calls einsum with {problem}", fix))


def _spelled(sublist: Any) -> str:
    numbers = [item if item is ... else operator.index(item) for item in sublist]
    if any(item is not ... and not 0 <= item < len(_LETTERS) for item in numbers):
        raise _invalid(f"the subscripts {numbers}", "Each must be within the range [0, 52).")
    return "".join("..." if item is ... else _LETTERS[item] for item in numbers)


def _separated(args: Sequence[Any]) -> tuple[str, list[Any]]:
    """The subscripts and the operands, from either spelling."""
    if isinstance(args[0], str | bytes):
        return args[0] if isinstance(args[0], str) else args[0].decode(), list(args[1:])
    result = "->" + _spelled(args[-1]) if len(args) % 2 else ""
    return ",".join(map(_spelled, args[1::2])) + result, list(args[:-1:2])


def _labels(text: str, rank: int | None, hidden: int = 0) -> Names:
    """An ellipsis covers the rest of an operand's `rank`, or `hidden` axes of the result."""
    before, ellipsis, after = text.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise _invalid(f"the subscripts {text!r}", "Subscripts must be letters and one '...'.")
    if rank is not None:
        hidden = rank - len(before + after)
    if hidden < 0 or (hidden and not ellipsis):
        what = "a result that has more axes" if rank is None else f"an operand with {rank} axes"
        raise _invalid(f"the subscripts {text!r} for {what}", "Name each axis, or add '...'.")
    return (*map(_LETTERS.index, before), *range(-hidden, 0), *map(_LETTERS.index, after))


@functools.lru_cache(maxsize=1024)
def _parse(subscripts: str, ranks: Shape) -> tuple[list[Names], Names]:
    listed, arrow, result = subscripts.replace(" ", "").partition("->")
    if len(texts := listed.split(",")) != len(ranks):
        problem = f"{len(ranks)} operands but subscripts for {len(texts)}"
        raise _invalid(problem, "Separate each operand's subscripts with a comma.")
    inputs = list(map(_labels, texts, ranks))
    counts = Counter(label for labels in inputs for label in labels)
    if not arrow:
        return inputs, tuple(sorted(label for label in counts if label < 0 or counts[label] == 1))
    output = _labels(result, None, sum(label < 0 for label in counts))
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        fix = "Each output subscript must appear once, and in some operand."
        raise _invalid(f"the output subscripts {result!r}", fix)
    return inputs, output


def _sizes(terms: Sequence[Term]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    for array, labels in terms:
        for label, size in zip(labels, array.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                name = "..." if label < 0 else _LETTERS[label]
                problem = f"operands that could not be broadcast together along {name!r}"
                raise _invalid(problem, f"Its sizes, {sizes[label]} and {size}, must agree.")
    return sizes


def _without_repeats(term: Term) -> Term:
    array, labels = term
    for label in [label for label, count in Counter(labels).items() for _ in range(count - 1)]:
        first, second = [axis for axis, other in enumerate(labels) if other == label][:2]
        if array.shape[first] != array.shape[second]:
            problem = f"a repeated subscript on axes of an operand of shape {term.array.shape}"
            raise _invalid(problem, "The dimensions of a diagonal must match.")
        array = np.diagonal(array, 0, first, second)
        labels = (*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], label)
    return Term(array, labels)


def _without_broadcasts(term: Term, sizes: dict[int, int]) -> Term:
    pairs = zip(term.labels, term.array.shape, strict=True)
    labels = tuple(label for label, size in pairs if size == sizes[label])
    return Term(reshape(term.array, tuple(sizes[label] for label in labels)), labels)


def _summed(term: Term, wanted: set[int]) -> Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in wanted)
    labels = tuple(label for label in term.labels if label in wanted)
    return Term(reduce_sum(term.array, axes=axes), labels) if axes else term


def _wanted(others: Sequence[Term], output: Names) -> set[int]:
    return {*output, *(label for other in others for label in other.labels)}


def _product(a: Term, b: Term, others: Sequence[Term], output: Names) -> Term:
    wanted = _wanted(others, output)
    shared = [label for label in a.labels if label in b.labels]
    ordered = dict.fromkeys([*shared, *a.labels, *b.labels])
    labels = tuple(label for label in ordered if label in wanted) if others else output
    numbers = {label: number for number, label in enumerate(ordered)}
    renamed = tuple(tuple(map(numbers.get, each)) for each in (a.labels, b.labels, labels))
    return Term(contract(a.array, b.array, labels=renamed), labels)


@functools.lru_cache(maxsize=1024)
def _order(inputs: tuple[Names, ...], shapes: tuple[Shape, ...], output: Names) -> list[Names]:
    """Which terms to multiply at each step. NumPy searches, with no limit on memory, since a limit
    makes it take many operands at once."""
    numbers = {label: n for n, label in enumerate({label for each in inputs for label in each})}
    args: list[Any] = []
    for labels, shape in zip(inputs, shapes, strict=True):
        args += [np.broadcast_to(False, shape), [numbers[label] for label in labels]]
    search = "optimal" if len(inputs) <= _MOST_FOR_FULL_SEARCH else "greedy"
    result = [numbers[label] for label in output]
    return np.einsum_path(*args, result, optimize=(search, 1 << 62))[0][1:]


def _multiplied(terms: list[Term], output: Names) -> Term:
    steps: list[Names] = [tuple(range(len(terms)))]
    if len(terms) > 2:
        shapes = tuple(term.array.shape for term in terms)
        steps = _order(tuple(term.labels for term in terms), shapes, output)
    for step in steps:
        group = [terms[place] for place in step]
        terms = [term for place, term in enumerate(terms) if place not in step]
        while len(group) > 1:
            group = [_product(group[0], group[1], group[2:] + terms, output), *group[2:]]
        terms += group
    return terms[0]


def evaluate(subscripts: str, arrays: Sequence[Array]) -> Array:
    """`einsum` of immutable arrays that have one dtype."""
    inputs, output = _parse(subscripts, tuple(a.ndim for a in arrays))
    terms = [_without_repeats(Term(*pair)) for pair in zip(arrays, inputs, strict=True)]
    sizes = _sizes(terms)
    terms = [_without_broadcasts(term, sizes) for term in terms]
    terms = [_summed(t, _wanted(terms[:n] + terms[n + 1 :], output)) for n, t in enumerate(terms)]
    array, labels = _multiplied(terms, output)
    return transpose(array, [labels.index(label) for label in output])


def _is_view(subscripts: str, operands: Sequence[Any]) -> bool:
    """Of one operand with nothing summed, NumPy makes a view: `einsum("ii->i", a)[:] = 1`."""
    if len(operands) != 1 or type(operands[0]) is not TracedArray:
        return False
    (labels,), output = _parse(subscripts, (operands[0].ndim,))
    return set(labels) == set(output)


@implements(np.einsum, raw=True)
def einsum(
    *args: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
) -> Any:
    """The order of the products is always searched for, whatever `optimize` says."""
    how = {"optimize": optimize, "dtype": dtype, "order": order, "casting": casting}
    has_traced_arrays = holds_traced_array([*args, out])
    if not has_traced_arrays and not holds_tracer(args):
        return np.einsum(*args, out=out, **how)
    subscripts, operands = _separated(args)

    def run(*arrays: Array) -> Array:
        if not holds_tracer(arrays):
            return np.einsum(subscripts, *arrays, **how)
        common = result_type(*arrays) if dtype is None else dtype
        for a in arrays:
            np.empty(0, a.dtype).astype(common, casting=casting)
        return evaluate(subscripts, [cast(a, common) for a in arrays])

    result = run(*[asarray(unwrap(x) if has_traced_arrays else x) for x in operands])
    if out is not None:
        return store(out, result, casting)
    if _is_view(subscripts, operands):
        return view_of(operands[0], result, run)
    return wrap(result) if has_traced_arrays else result


@implements(np.einsum_path)
def einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    subscripts, arrays = _separated(operands)
    return np.einsum_path(subscripts, *[outline(asarray(a)) for a in arrays], optimize=optimize)
