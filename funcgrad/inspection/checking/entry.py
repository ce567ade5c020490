"""`gradcheck` itself: checks its arguments, runs the comparison and explains a failure."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core import trees
from funcgrad.core.errors import GradcheckError, StructureError, explain
from funcgrad.core.ir import Array, is_inexact
from funcgrad.inspection.arguments import Arguments, numeric_results, require_untraced
from funcgrad.inspection.checking.blame import blame
from funcgrad.inspection.checking.comparison import Finding, Outcome, compare, worst
from funcgrad.inspection.checking.paths import staircase
from funcgrad.inspection.checking.report import GradcheckReport, describe_finding
from funcgrad.inspection.checking.subjects import Subject, real_subject
from funcgrad.inspection.nans.report import NanReport
from funcgrad.inspection.nans.search import search
from funcgrad.transforms.boundary.values import function_name, named_after
from funcgrad.transforms.derivatives.arguments import trainable
from funcgrad.transforms.grad_mode import enable_grad


def gradcheck(
    f: Callable[..., Any],
    args: Sequence[Any] | Array,
    *,
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    raise_exception: bool = True,
) -> GradcheckReport:
    """Checks the derivatives of `f(*args)`, up to `order`, against finite differences.

    The report is true if all agree. If not, it names the worst entry and the operation at fault.

    Args:
        f: The function to check.
        args: A tuple of its arguments. Every floating or complex leaf is varied, unless frozen.
        order: The highest derivative to check.
        modes: "fwd" for forward mode, "rev" for reverse mode, or both.
        raise_exception: Raise `GradcheckError` at a disagreement, in place of returning a false
            report.

    Examples:
        >>> bool(fg.gradcheck(np.sin, (1.0,), order=2))
        True
    """
    if isinstance(args, np.ndarray | np.generic | float | complex):
        args = (args,)
    modes = _validated(f, args, order, modes)
    pairs = zip(trees.flatten(args)[0], trainable(args), strict=True)
    arguments = Arguments(f, args, {}, fixed=[leaf for leaf, varies in pairs if not varies])
    with np.errstate(all="ignore"), enable_grad():
        subject, outcomes = _compared(arguments, modes, order)
        outcomes = outcomes if worst(outcomes) else _with_long_steps(subject, outcomes)
        finding = worst(outcomes)
        message = f"gradcheck of {function_name(f)} passed."
        if finding is not None:
            finding, account = _explained(subject, finding)
            message = f"gradcheck of {function_name(f)} failed: {account}"
    report = GradcheckReport(outcomes, finding and finding.kind, message, _notes(outcomes, modes))
    if raise_exception and not report:
        raise GradcheckError(report.message)
    return report


def _validated(f: Any, args: Any, order: Any, modes: Any) -> list[str]:
    named_after(f, "gradcheck")
    require_untraced("gradcheck")
    if type(args) not in (tuple, list):
        problem = f"gives gradcheck a {type(args).__name__} for the tuple of arguments"
        raise StructureError(explain(problem, "Write gradcheck(f, (x,))."))
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(explain(f"gives gradcheck order={order!r}", "Use 1, 2, 3 and so on."))
    given = [modes] if isinstance(modes, str) else list(modes)
    if not given or any(mode not in ("fwd", "rev") for mode in given):
        raise ValueError(explain(f"gives gradcheck modes={modes!r}", 'Use "fwd", "rev" or both.'))
    # Reverse mode goes first: it can tell which input has the derivative that is not finite.
    return [mode for mode in ("rev", "fwd") if mode in given]


def _subject(arguments: Arguments, values: Sequence[Array]) -> Subject:
    def function(*given: Array) -> tuple[list[Array], list[str]]:
        return numeric_results(arguments.call(given))[:2]

    if not any(is_inexact(value) and value.size for value in values):
        fix = "Pass floats or floating arrays; convert integer arrays with .astype(float)."
        raise TypeError(explain("gives gradcheck no argument that has a derivative", fix))
    subject = real_subject(function, values, arguments.names)
    if not subject.outputs.size:
        problem = f"checks {function_name(arguments.function)}, which returns no floating number"
        raise TypeError(explain(problem, "Return the values whose derivatives matter."))
    return subject


def _compared(
    arguments: Arguments, modes: Sequence[str], order: int
) -> tuple[Subject, list[Outcome]]:
    """Finite differences in float32 are too blunt to show every fault, and may see a kink where
    there is only rounding. So double precision decides, unless only they show a clear fault."""
    subject = _subject(arguments, arguments.values)
    if subject.inputs.precision.max() < 1e-10:
        return subject, compare(subject, modes, order)
    wide = [x.astype(np.result_type(x, float)) if is_inexact(x) else x for x in arguments.values]
    try:
        widened = _subject(arguments, wide)
        sharp = compare(widened, modes, order)
    except (TypeError, ValueError, AssertionError):  # The function insists on its dtypes.
        return subject, compare(subject, modes, order)
    if not worst(sharp) and _is_clear(subject, worst(blunt := compare(subject, modes, order))):
        return subject, blunt
    return widened, sharp


def _with_long_steps(subject: Subject, outcomes: list[Outcome]) -> list[Outcome]:
    """Short steps may stay on the path that was differentiated, and so cannot fault it."""
    for order in range(1, max((len(outcome.modes) for outcome in outcomes), default=0) + 1):
        modes = outcomes[0].modes[:1] * order
        subject = subject.derivative(modes[0]) if order > 1 else subject
        if finding := staircase(subject, modes[0]):
            name = subject.inputs.leaf_name(finding.leaf or 0)
            return [
                each._replace(finding=finding)
                if (each.modes, each.input) == (modes, name)
                else each
                for each in outcomes
            ]
    return outcomes


def _is_clear(subject: Subject, finding: Finding | None) -> bool:
    if finding is None or finding.kind != "wrong":
        return finding is not None and not np.isfinite(finding.claim)
    is_far = abs(finding.claim - finding.found) > abs(finding.found) / 50 > 2 * finding.error
    return is_far and blame(subject, finding) is not None


def _explained(subject: Subject, finding: Finding) -> tuple[Finding, str]:
    culprit = blame(subject, finding) if finding.kind in ("wrong", "kink", "jump") else None
    if finding.kind == "wrong" and culprit is None and finding.error > abs(finding.found):
        finding = finding._replace(kind="inconclusive")
    return finding, describe_finding(finding, culprit, _origin(finding))


def _origin(finding: Finding) -> NanReport | None:
    subject = finding.subject
    if finding.kind != "non-finite" or np.isfinite(finding.claim):
        return None

    def function(*arrays: Array) -> tuple[list[Array], list[str]]:
        if finding.mode is None:
            return subject.function(*arrays), [""] * len(subject.outputs.arrays)
        outs = subject.derivative_function(finding.mode)(*arrays)[0]
        return outs, [""] * len(outs)

    names = list(map(subject.inputs.leaf_name, range(len(subject.inputs.arrays))))
    return search(function, subject.inputs.arrays, names)


def _notes(outcomes: Sequence[Outcome], modes: Sequence[str]) -> list[str]:
    notes = []
    checked = {outcome.modes[-1] for outcome in outcomes if outcome.input}
    if "fwd" in modes and checked == {"rev"}:
        notes.append("Forward mode was not checked: a custom rule has only a reverse form.")
    blunt = {each.input for each in outcomes if each.resolution > 0.01 and not each.finding}
    if blunt:
        notes.append(
            f"Finite differences are too noisy here to show an error of 1% for some entries of "
            f"{', '.join(sorted(blunt))}."
        )
    return notes
