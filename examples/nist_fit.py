"""Fits NIST's certified nonlinear regressions, with jit(jacobian) in SciPy's least_squares.

    python examples/nist_fit.py Thurber.dat     # one problem, parameter by parameter
    python examples/nist_fit.py *.dat           # a line for each

The files are the "Nonlinear Regression" group of NIST's Statistical Reference Datasets. Each model
below is plain NumPy. The exit status is 0 if all agree with the certified values, 1 if one does
not, and 2 if a file cannot be read.
"""

import argparse
import math
import re
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

import funcgrad as fg

DIGITS = 6
CERTIFIED_DIGITS = 11
EXTENDED = np.longdouble  # On Windows and on Apple's processors this is only float64.


def saturation(b, x):
    return b[0] * (1 - np.exp(-b[1] * x))


def chwirut(b, x):
    return np.exp(-b[0] * x) / (b[1] + b[2] * x)


def three_decays(b, x):
    return b[0] * np.exp(-b[1] * x) + b[2] * np.exp(-b[3] * x) + b[4] * np.exp(-b[5] * x)


def two_peaks(b, x):
    peaks = b[2] * np.exp(-(((x - b[3]) / b[4]) ** 2)) + b[5] * np.exp(-(((x - b[6]) / b[7]) ** 2))
    return b[0] * np.exp(-b[1] * x) + peaks


def cubic_ratio(b, x):
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))


def three_cycles(b, x):
    def cycle(period, cosine, sine):
        return cosine * np.cos(2 * np.pi * x / period) + sine * np.sin(2 * np.pi * x / period)

    return b[0] + cycle(12, b[1], b[2]) + cycle(*b[3:6]) + cycle(*b[6:9])


# For each dataset, the number of parameters and the model.
MODELS = {
    "Bennett5": (3, lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2])),
    "BoxBOD": (2, saturation),
    "Chwirut1": (3, chwirut),
    "Chwirut2": (3, chwirut),
    "DanWood": (2, lambda b, x: b[0] * x ** b[1]),
    "ENSO": (9, three_cycles),
    "Eckerle4": (3, lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2)),
    "Gauss1": (8, two_peaks),
    "Gauss2": (8, two_peaks),
    "Gauss3": (8, two_peaks),
    "Hahn1": (7, cubic_ratio),
    "Kirby2": (5, lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2)),
    "Lanczos1": (6, three_decays),
    "Lanczos2": (6, three_decays),
    "Lanczos3": (6, three_decays),
    "MGH09": (4, lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3])),
    "MGH10": (3, lambda b, x: b[0] * np.exp(b[1] / (x + b[2]))),
    "MGH17": (5, lambda b, x: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4])),
    "Misra1a": (2, saturation),
    "Misra1b": (2, lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2)),
    "Misra1c": (2, lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5)),
    "Misra1d": (2, lambda b, x: b[0] * b[1] * x / (1 + b[1] * x)),
    "Nelson": (3, lambda b, x1, x2: b[0] - b[1] * x1 * np.exp(-b[2] * x2)),  # A model of log y.
    "Rat42": (3, lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x))),
    "Rat43": (4, lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3])),
    "Roszman1": (4, lambda b, x: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / np.pi),
    "Thurber": (7, cubic_ratio),
}


class Problem(NamedTuple):
    name: str
    starts: np.ndarray
    parameters: np.ndarray
    deviations: np.ndarray
    y: np.ndarray
    """In extended precision, as are the predictors."""
    predictors: list[np.ndarray]


def fit(problem):
    """The parameters, their standard deviations and the residuals, from the better start."""
    model = MODELS[problem.name][1]
    y, *predictors = (column.astype(float) for column in (problem.y, *problem.predictors))

    def residuals(b):
        return model(b, *predictors) - y

    jacobian = fg.jit(fg.jacobian(residuals))
    options = {"method": "lm", "ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 5000}
    results = [least_squares(residuals, start, jacobian, **options) for start in problem.starts]
    b = polished(min(results, key=lambda result: result.cost).x, residuals, jacobian)
    slopes = jacobian(b)
    inverse = left_inverse(slopes)
    # Lanczos1's residuals are close to the rounding of y and of b in float64. So they are computed
    # in extended precision, less the part that a better rounded b would remove.
    final = model(b.astype(EXTENDED), *problem.predictors) - problem.y
    final = (final - slopes @ (inverse @ final)).astype(float)
    variance = np.sum(final**2) / (len(y) - len(b))
    return b, np.sqrt(variance) * np.linalg.norm(inverse, axis=1), final


def left_inverse(matrix):
    """Its columns are scaled first, since parameters differ by many orders of magnitude."""
    scales = np.linalg.norm(matrix, axis=0)
    q, r = np.linalg.qr(matrix / scales)
    return np.linalg.solve(r, q.T) / scales[:, None]


def polished(b, residuals, jacobian):
    """Gauss-Newton steps, for as long as they shrink. least_squares stops when the sum of squares
    no longer changes, which leaves the parameters with half of their digits."""
    last = 1e-3
    for _ in range(100):
        step = left_inverse(jacobian(b)) @ residuals(b)
        size = np.linalg.norm(step / b)
        if not size < last:
            break
        b, last = b - step, size
    return b


def digits(found, certified):
    """How many significant digits agree."""
    error = np.abs(found - certified) / np.where(certified == 0, 1, np.abs(certified))
    return np.clip(-np.log10(np.maximum(np.nan_to_num(error, nan=1), 1e-99)), 0, CERTIFIED_DIGITS)


def reachable_digits(y, residuals):
    """The digits that the residuals keep, and so the deviations, once y is rounded."""
    return np.log10(np.linalg.norm(residuals) / np.linalg.norm(np.spacing(y).astype(float)))


def report(problem, in_full):
    """Fits and prints one problem, and says whether it agrees as far as rounding allows."""
    b, deviations, residuals = fit(problem)
    of_b, of_deviations = digits(b, problem.parameters), digits(deviations, problem.deviations)
    if in_full:
        print(f"{problem.name}: {len(problem.y)} observations, {len(b)} parameters")
        print(f"    {'fitted':>17} {'certified':>17} digits {'std. deviation':>17} ", end="")
        print(f"{'certified':>17} digits")
        columns = b, problem.parameters, of_b, deviations, problem.deviations, of_deviations
        for n, row in enumerate(zip(*columns, strict=True), 1):
            print("b{:<2} {:17.10e} {:17.10e} {:6.1f} {:17.10e} {:17.10e} {:6.1f}".format(n, *row))
    reachable = reachable_digits(problem.y, residuals)
    agrees = of_b.min() >= DIGITS and of_deviations.min() >= min(DIGITS, reachable - 1)
    verdict = "ok" if agrees else f"FAILED: fewer than {DIGITS} digits"
    if agrees and of_deviations.min() < DIGITS:
        verdict = (
            "deviations beyond this machine's precision: the residuals are only "
            f"{10**reachable:.0f} times the rounding of y"
        )
    print(
        f"{problem.name + ':':9} parameters to {of_b.min():4.1f} digits, "
        f"standard deviations to {of_deviations.min():4.1f}: {verdict}"
    )
    return agrees


class FormatError(Exception):
    """A file is not in NIST's format."""


def lines_of(path):
    """The lines that are not blank, with their numbers."""
    raw = path.read_bytes()
    encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    text = raw.decode(encoding, "replace").replace("\N{MINUS SIGN}", "-").rstrip("\x1a")
    lines = [(n, " ".join(line.split())) for n, line in enumerate(text.splitlines(), 1)]
    return [(n, line) for n, line in lines if line]


def search(lines, pattern, what):
    """The place of the first line that matches, and what the pattern captured in it."""
    for place, (_, line) in enumerate(lines):
        if found := re.match(pattern, line, re.IGNORECASE):
            return place, found[1]
    raise FormatError(f"has no {what} line. Give a nonlinear regression file in NIST's format.")


def numbers(line_number, text, count):
    words = text.split()
    for word in words:
        is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", word)
        if not is_number or not math.isfinite(float(word)):
            raise FormatError(
                f"line {line_number}: {word[:40]!r} is not a number. Write numbers like -1.25E0, "
                "with spaces between them."
            )
    if len(words) != count:
        raise FormatError(f"line {line_number}: expected {count} numbers, but found {len(words)}.")
    return [EXTENDED(word) for word in words]


def read_parameters(lines, name):
    """A row for each: two starting values, the certified value and its standard deviation."""
    found = [(n, re.match(r"b(\d+) ?=(.*)", line, re.IGNORECASE)) for n, line in lines]
    found = [(n, match) for n, match in found if match]
    count = MODELS[name][0]
    if [int(match[1]) for _, match in found] != list(range(1, count + 1)):
        listed = ", ".join(f"b{match[1]}" for _, match in found) or "none"
        raise FormatError(
            f"{name} needs one line each for b1 to b{count}, but the file has {listed}."
        )
    return np.array([numbers(n, match[2], 4) for n, match in found], float)


def read_columns(lines, names):
    place, header = search(lines, r"Data: ?((?:[xy]\d? ?)+)$", f"'Data: {' '.join(names)}'")
    found = header.lower().split()
    if sorted(found) != sorted(names):
        raise FormatError(f"line {lines[place][0]}: expected the columns {' '.join(names)}.")
    rows = [numbers(n, line, len(names)) for n, line in lines[place + 1 :]]
    count = int(search(lines, r"Number of Observations: ?(\d+)$", "'Number of Observations:'")[1])
    if len(rows) != count:
        raise FormatError(f"says that it has {count} observations, but it has {len(rows)}.")
    return [np.array([row[found.index(name)] for row in rows]) for name in names]


def read(path):
    lines = lines_of(path)
    given = search(lines, r"Dataset Name: ?(\w+)", "'Dataset Name:'")[1]
    name = next((known for known in MODELS if known.lower() == given.lower()), None)
    if name is None:
        raise FormatError(f"there is no model for {given}. Add one to MODELS in nist_fit.py.")
    table = read_parameters(lines, name)
    y, *predictors = read_columns(lines, ["y", "x1", "x2"] if name == "Nelson" else ["y", "x"])
    if len(y) <= len(table):
        raise FormatError(f"{len(table)} parameters need more than {len(y)} observations.")
    y = np.log(y) if name == "Nelson" else y
    return Problem(name, table[:, :2].T, table[:, 2], table[:, 3], y, predictors)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", nargs="+", type=Path, help="data files in NIST's format")
    files, status = parser.parse_args(arguments).files, 0
    for path in files:
        try:
            with np.errstate(all="ignore"):  # Trial steps may overflow; the solver steps back.
                status = max(status, 0 if report(read(path), len(files) == 1) else 1)
        except (OSError, FormatError) as error:
            print(f"{path}: {getattr(error, 'strerror', None) or error}", file=sys.stderr)
            status = 2
        except ValueError as error:
            print(f"{path}: the model cannot be fitted to these data: {error}", file=sys.stderr)
            status = max(status, 1)
    return status


if __name__ == "__main__":
    sys.exit(main())
