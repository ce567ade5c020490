"""Puts what gradcheck found into words and a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from funcgrad.inspection.checking.blame import Culprit
from funcgrad.inspection.checking.comparison import Finding, Outcome
from funcgrad.inspection.nans.report import NanReport
from funcgrad.inspection.tables import html_table, html_text, text_table
from funcgrad.inspection.text import quoted

_HEADER = ("order", "mode", "input", "moved", "difference", "error bound", "verdict")
_MODE_NAMES = {"fwd": "forward", "rev": "reverse"}


class GradcheckReport:
    """True if every derivative agreed with finite differences. It prints as a table."""

    def __init__(
        self, outcomes: Sequence[Outcome], problem: str | None, message: str, notes: Sequence[str]
    ) -> None:
        self._outcomes = tuple(outcomes)
        self.problem = problem
        """None, "wrong", "kink", "jump", "non-finite", "unstable" or "inconclusive"."""
        self.message = "\n".join([message, *notes])
        """The verdict in words, which is also the message of the `GradcheckError`."""

    def __bool__(self) -> bool:
        return self.problem is None

    def _rows(self) -> list[list[str]]:
        return [
            [
                str(len(each.modes)),
                " of ".join(reversed(each.modes)),
                each.input,
                each.directions,
                _part(each.difference),
                _part(each.resolution),
                self._verdict(each.finding),
            ]
            for each in self._outcomes
            if each.input
        ]

    def _verdict(self, finding: Finding | None) -> str:
        if finding is None:
            return "ok"
        return "inconclusive" if self.problem == "inconclusive" else finding.kind

    def __repr__(self) -> str:
        rows = self._rows()
        return f"{self.message}\n{text_table(_HEADER, rows)}" if rows else self.message

    def _repr_html_(self) -> str:
        rows = self._rows()
        return html_text(self.message) + (html_table(_HEADER, rows) if rows else "")


def _part(relative: float) -> str:
    return f"{relative:.0e}" if relative else "0"


def _mode(finding: Finding) -> str:
    names = [_MODE_NAMES[mode] for mode in (finding.mode, *finding.subject.modes[::-1]) if mode]
    order = f"order {len(names)}, " * (len(names) > 1)
    return f"{order}{' of '.join(names)} mode"


def _input(finding: Finding) -> str:
    inputs = finding.subject.inputs
    if finding.input is not None:
        return inputs.entry_name(finding.input)
    return f"(a random direction in {inputs.leaf_name(finding.leaf or 0)})"


def _output(finding: Finding) -> str:
    if finding.output is None:
        return "(a random sum of results)"
    return finding.subject.outputs.entry_name(finding.output)


def _point(finding: Finding) -> str:
    if finding.input is None:
        return ""
    return f" at {_input(finding)} = {finding.subject.inputs.vector[finding.input]:.8g}"


def _ratio(finding: Finding) -> str:
    if abs(finding.found) <= finding.error or not finding.claim:
        return ""
    ratio = finding.claim / finding.found
    if abs(ratio - 1) < 0.1:
        return f" ({abs(ratio - 1) * 100:.2g}% too {'large' if ratio > 1 else 'small'})"
    return f" ({ratio:.4g} times the true value)"


def _wrong(finding: Finding, culprit: Culprit | None) -> str:
    lines = [
        f"d {_output(finding)} / d {_input(finding)} is wrong{_point(finding)} ({_mode(finding)}):",
        f"    automatic           {finding.claim:.8g}{_ratio(finding)}",
        f"    finite differences  {finding.found:.8g} ± {finding.error:.0e}",
    ]
    if culprit is None:
        lines.append(
            "Each operation passes when checked alone. Either rounding has swamped the result, as "
            "in (exp(x) - 1) / x near 0, and neither number can be trusted; or a value bypasses "
            "the derivative, through stop_gradient, no_grad or state kept outside the function."
        )
    elif culprit.choices:
        lines.append(_path(culprit))
    elif culprit.local is None:
        lines.append(f"{culprit.source} stops the gradient:{quoted(culprit.source)}")
        lines.append("Remove that stop_gradient or no_grad, unless the difference is intended.")
    else:
        local = culprit.local
        lines += [
            f"The fault is in {culprit.op}, called at {culprit.source}:{quoted(culprit.source)}",
            f"Checked alone{_point(local)}, it gives {local.claim:.8g} for {local.found:.8g}.",
        ]
        if culprit.rule:
            lines.append(f"Correct its rule at {culprit.rule}:{quoted(culprit.rule)}")
    return "\n".join(lines)


def _path(culprit: Culprit) -> str:
    text = culprit.source.text if culprit.source else ""
    is_loop = culprit.choices > 1 or text.startswith("while") or "while_loop" in text
    fix = (
        "For a search or an iteration, use funcgrad.implicit, or a solver of funcgrad.scipy. For a "
        "switch in an ODE, integrate up to it and go on from there."
        if is_loop
        else "Give a special case the same derivative as the general one, as a series does, or use "
        "funcgrad.custom_jvp. If it ends an iteration, use funcgrad.implicit."
    )
    return (
        f"The {'loop' if is_loop else 'branch'} at {culprit.source} takes another path for inputs "
        f"nearby, and the derivative is that of the path taken here:{quoted(culprit.source)}\n{fix}"
    )


def _rough(finding: Finding, culprit: Culprit | None) -> str:
    left, right = finding.found - finding.bend / 2, finding.found + finding.bend / 2
    left, right = (0 if abs(x) < 1e-6 * abs(finding.bend) else x for x in (left, right))
    if finding.kind == "kink":
        what = f"a kink{_point(finding)}.\nIts slope is {left:.6g} on the left, "
        what += f"{right:.6g} on the right"
    else:
        what = f"a jump (a discontinuity){_point(finding)}"
    lines = [f"{_output(finding)} has {what}; {_mode(finding)} gives {finding.claim:.6g}."]
    if culprit:
        lines.append(f"It comes from {culprit.op} at {culprit.source}:{quoted(culprit.source)}")
    lines.append("The function is not differentiable there. Check it at a point nearby.")
    return "\n".join(lines)


def _non_finite(finding: Finding, origin: NanReport | None) -> str:
    if finding.mode is None:
        entry = _output(finding) if finding.input is None else _input(finding)
        text = f"{entry} is not finite: it is {finding.claim}."
    elif np.isfinite(finding.claim):
        text = (
            f"{_output(finding)} is not finite, or cannot be computed, just beside the point"
            f"{_point(finding)}.\nThat is the edge of the function's domain. Move further in."
        )
    else:
        entry = f"of {_output(finding)}" if finding.input is None else f"by {_input(finding)}"
        text = f"the derivative {entry} is not finite: {_mode(finding)} gives {finding.claim}."
    return f"{text}\n{origin}" if origin else text


def _unstable(finding: Finding) -> str:
    return (
        f"{_output(finding)} was {finding.claim:.8g} and then {finding.found:.8g} for the same "
        "arguments.\nMake the function repeatable: fix its random numbers, and keep no state."
    )


def _inconclusive(finding: Finding) -> str:
    return (
        f"finite differences cannot measure d {_output(finding)} / d {_input(finding)}"
        f"{_point(finding)}.\nThey give {finding.found:.3g} ± {finding.error:.0e}, and "
        f"{_mode(finding)} gives {finding.claim:.8g}. Each operation passes when checked alone.\n"
        "The function may vary too fast for any step, as a long chaotic run does. "
        "Check a shorter run."
    )


def describe_finding(finding: Finding, culprit: Culprit | None, origin: NanReport | None) -> str:
    if finding.kind == "wrong":
        return _wrong(finding, culprit)
    if finding.kind == "inconclusive":
        return _inconclusive(finding)
    if finding.kind == "non-finite":
        return _non_finite(finding, origin)
    return _unstable(finding) if finding.kind == "unstable" else _rough(finding, culprit)
