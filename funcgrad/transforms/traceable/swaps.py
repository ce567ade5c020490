"""The tables of what is called in place of what, and where following stops."""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

SWAPS: dict[int, Callable[..., Any]] = {}
"""By the id of a function or a class, what a call of it calls inside a transform."""

_kept: list[Any] = []

CONVERTERS: dict[type, Callable[[Any], Any]] = {}

METHOD_RULES: dict[type, Callable[[Any, str], Any]] = {}
"""By a library's class: gives our rule for a method of an instance, or None. Where that rule
refuses its arguments, the library's own code is followed."""


def swaps(*originals: Any) -> Callable[[Function], Function]:
    def register(ours: Function) -> Function:
        _kept.extend(originals)
        SWAPS.update(dict.fromkeys(map(id, originals), ours))
        return ours

    return register


def converts(*classes: type) -> Callable[[Function], Function]:
    """Registers `convert(instance)`, which gives our stand-in for an instance of a library's class.

    It is used where a method or an operator of the instance meets a traced value, or where one of
    its arrays has been given one, which `shadows.current` then finds. After
    `instance[key] = traced`, the stand-in takes the instance's place until the transform ends.
    """

    def register(convert: Function) -> Function:
        CONVERTERS.update(dict.fromkeys(classes, convert))
        return convert

    return register


class Home(enum.Enum):
    FOLLOWED = enum.auto()
    LIBRARY = enum.auto()
    """NumPy and SciPy: swapped where we have a rule, else followed if given traced values."""
    OURS = enum.auto()
    OUTPUT = enum.auto()
    """It only reports, so a converted body may call it when the program runs."""
    PROGRESS = enum.auto()
    """Progress bars, which a compiled loop does not advance."""
    TABLES = enum.auto()
    """pandas."""
    FRAMES = enum.auto()
    """It looks at its caller, so it is called directly."""
    PURE = enum.auto()
    OTHER = enum.auto()


_HOMES = {
    Home.LIBRARY: "numpy scipy",
    Home.OURS: "funcgrad",
    Home.OUTPUT: "logging warnings _warnings _py_warnings pprint",
    Home.PROGRESS: "tqdm",
    Home.TABLES: "pandas",
    Home.FRAMES: "sys inspect traceback pdb importlib _frozen_importlib typing",
    Home.PURE: "builtins math cmath operator _operator itertools _functools _collections re string"
    " enum fractions decimal _decimal abc _abc bisect textwrap datetime _datetime numbers"
    " _statistics optree",
    # These keep state of their own, such as a figure or a compiler's caches, that must stay.
    Home.OTHER: "matplotlib IPython ipykernel numba llvmlite torch jax jaxlib pytest _pytest"
    " hypothesis rich mpmath sympy joblib dask h5py",
    Home.FOLLOWED: "copy copyreg colorsys statistics dataclasses functools contextlib collections"
    " _collections_abc types heapq __main__",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}


_OURS_TO_FOLLOW = tuple(f"traceable.{x}" for x in ("in_python", "columns", "rolling", "masks"))
_UNPLACED = {"SuperLU": "scipy.sparse.linalg"}
"""Classes in C that do not say where they belong, and so seem to be built in."""


def class_module(kind: type) -> str:
    is_unplaced = kind.__module__ == "builtins" and kind.__name__ in _UNPLACED
    return _UNPLACED[kind.__name__] if is_unplaced else kind.__module__


@functools.cache
def home_of(module: Any) -> Home:
    """How the code of a module is treated. The standard library is mostly not followed."""
    package = str(module).partition(".")[0]
    if module == "funcgrad.__main__" or str(module).endswith(_OURS_TO_FOLLOW):
        return Home.FOLLOWED
    if package in _HOME_OF:
        return _HOME_OF[package]
    file = getattr(sys.modules.get(package), "__file__", None) or _STANDARD_FOLDER
    is_standard = package in sys.stdlib_module_names and file.startswith(_STANDARD_FOLDER)
    return Home.OTHER if is_standard else Home.FOLLOWED


_STANDARD_FOLDER = enum.__file__.removesuffix("enum.py")
