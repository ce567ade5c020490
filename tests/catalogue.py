"""Lists what takes traced values, from the registry. `python -m tests.catalogue` saves it."""

import collections
import importlib
import pkgutil
import re
import textwrap
from pathlib import Path

import funcgrad.scipy
from funcgrad.arrays import attributes
from funcgrad.core.dispatch import IMPLEMENTATIONS, PROVIDERS, REFUSALS

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"
BASES = ["polynomial", "chebyshev", "legendre", "laguerre", "hermite", "hermite_e"]
NUMPY = [
    "numpy", "numpy.linalg", "numpy.fft", "numpy.emath", "numpy.lib.stride_tricks", "numpy.random",
    "numpy.testing", *[f"numpy.polynomial.{name}" for name in [*BASES, "polyutils"]],
]  # fmt: skip
SCIPY = [f"scipy.{module.name}" for module in pkgutil.iter_modules(funcgrad.scipy.__path__)]
SCIPY += ["scipy.optimize.elementwise", "scipy.sparse.linalg", "scipy.spatial.distance"]
SCIPY = sorted(name for name in SCIPY if "._" not in name)
UNLISTED = re.compile(r"\w+valnd|fix|in1d|row_stack|trapz|distance_matrix")
"""What is new or deprecated, and so would make the page depend on the versions installed."""

INTRODUCTION = """\
# Functions that take traced values

<!-- Written by `python -m tests.catalogue`. Change that, and not this page. -->

`funcgrad.numpy` and `funcgrad.scipy` have every name that NumPy and SciPy have, and all of them
work on plain values. Those below also take traced values, with the same arguments; an option that
cannot be traced raises an error. A function that is not listed raises `UnsupportedError` when given
a traced value. [Bringing your NumPy code](bringing-numpy-code.md) says which need our import, and
which cannot run under `jit` and `vmap`. Where your versions have them, `np.fix`, `polyvalnd` and
its kin, and `scipy.spatial.distance_matrix` take traced values too.

## Supported
"""
OBJECTS = """\
## Classes and methods

| Object | Takes traced values in |
|---|---|
| Every ufunc | `reduce`, `accumulate`, `reduceat`, `outer`, `at`; `out=`, `where=`, `dtype=` |
| `ndarray` | Every operator, method and attribute but {refused} |
| `r_`, `c_`, `mgrid`, `ogrid` | Their items, and the bounds of slices |
| `vectorize`, `ndenumerate` | Their arrays |
| `poly1d`, `Polynomial`, `Chebyshev` and the other series | Coefficients, arguments and fits |
| `random.default_rng()`, `random.RandomState` | The methods named under `numpy.random` |
| `scipy.sparse`'s classes, `LinearOperator` | See [Sparse matrices](sparse-matrices.md) |
| [Splines and grids](solvers.md#interpolation) | Their knots, samples and arguments |
| `scipy.spatial.transform.Rotation`, `Slerp` | Their constructors and methods |
| `scipy.spatial.KDTree`, `cKDTree` | Their points, and the points of their queries |
"""


def load_everything():
    for name in [*[f"funcgrad.{name}" for name in SCIPY], *PROVIDERS.values()]:
        importlib.import_module(name)


def functions(name):
    """The public functions of one of NumPy's or SciPy's modules, by name."""
    package, *path = name.split(".")
    module = importlib.import_module(name if package == "scipy" else package)
    for part in path * (package == "numpy"):
        module = getattr(module, part)
    names = getattr(module, "__all__", None) or [n for n in dir(module) if n[0] != "_"]
    found = {name: getattr(module, name) for name in sorted(names, key=str.lower)}
    return {name: f for name, f in found.items() if callable(f) and not isinstance(f, type)}


def listing(names):
    return ", ".join(f"`{name}`" for name in names)


def distributions():
    """A table of scipy.stats, in which distributions with the same methods share a row."""
    methods, rows = collections.defaultdict(list), collections.defaultdict(list)
    for function in IMPLEMENTATIONS:
        owner, _, method = getattr(function, "__name__", "").partition(".")
        if method and function.__module__ == "scipy.stats":
            methods[owner].append(method)
    for owner in sorted(methods):
        rows[listing(sorted(methods[owner]))].append(owner)
    lines = [f"| {listing(owners)} | {names} |" for names, owners in rows.items()]
    return "\n".join(["| Distribution, frozen or not | Methods |", "|---|---|", *lines, ""])


def page():
    load_everything()
    parts, refused = [INTRODUCTION], collections.defaultdict(list)
    for module in NUMPY + SCIPY:
        found = {name: f for name, f in functions(module).items() if not UNLISTED.fullmatch(name)}
        if names := [name for name, f in found.items() if f in IMPLEMENTATIONS]:
            parts.append(textwrap.fill(f"**{module}**: {listing(names)}", 100) + "\n")
        for name, function in found.items():
            if function in REFUSALS and module != "numpy.random":
                short = module.removeprefix("numpy").removeprefix(".")
                refused[REFUSALS[function]].append(f"{short}.{name}".removeprefix("."))
    parts += [distributions(), OBJECTS.format(refused=listing(sorted(attributes.REFUSED)))]
    parts += ["## Refused\n", "| Functions | What to do |\n|---|---|"]
    for advice, names in refused.items():
        parts.append(
            f"| {listing(names)} | " + advice.replace("*", r"\*").replace("|", r"\|") + " |"
        )
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
