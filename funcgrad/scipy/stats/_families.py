"""What all distributions of one variable share: parameters, supports and derived methods.

A family states formulas for its standard form, as functions of `(x, *shapes)` or of the shapes
alone, and may assume that `x` is inside the support.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from funcgrad.arrays.registry import implements
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.logic import stop_gradient
from funcgrad.scipy.stats._proxies import method

Formula = Callable[..., Array]


def replaced(condition: Array, replacement: Any, x: Array) -> Array:
    """`np.where`, left out of the program if it is known to replace nothing."""
    if not isinstance(condition, Tracer) and not np.any(condition):
        return x
    return np.where(condition, replacement, x)


def _are_positive(*shapes: Array) -> Array:
    return functools.reduce(operator.and_, [shape > 0 for shape in shapes], np.True_)


def half_line(*shapes: Array) -> tuple[float, float]:
    return 0, np.inf


class Family(NamedTuple):
    formulas: dict[str, Formula]
    is_discrete: bool
    inside: float


def family(
    name: str, *, symmetric: bool = False, inside: float | None = None, **formulas: Formula
) -> None:
    """Registers the methods of `scipy.stats.<name>` that follow from `formulas`.

    Besides SciPy's methods, these may be `bounds`, the ends of the support; `is_valid`, by default
    that the shapes are positive; and `vanishes`, where the density is 0 at an end, so that its
    logarithm has no derivative. `inside` is a point of the support, to stand in for the others.
    """
    if symmetric:
        formulas["sf"] = lambda x, *shapes: formulas["cdf"](-x, *shapes)
        formulas["isf"] = lambda q, *shapes: -formulas["ppf"](q, *shapes)
        if "logcdf" in formulas:
            formulas["logsf"] = lambda x, *shapes: formulas["logcdf"](-x, *shapes)
    is_discrete = isinstance(getattr(stats, name), stats.rv_discrete)
    formulas.setdefault("is_valid", _are_positive)
    formulas.setdefault("vanishes", lambda *_: np.False_)
    described = Family(formulas, is_discrete, inside or (0 if is_discrete else 0.5))
    for public, (needs, point, composite) in _METHODS.items():
        if needs in formulas:
            public = public.replace("pdf", "pmf") if is_discrete else public
            _register(described, name, public, point, composite)


class Member:
    """One distribution of a family. Invalid parameters become NaN, and so does all that follows."""

    def __init__(self, family: Family, shapes: Sequence[Array], loc: Array, scale: Array) -> None:
        invalid = ~(family.formulas["is_valid"](*shapes) & (scale > 0) & ~np.isnan(loc))
        if isinstance(invalid, Tracer) or invalid.any():
            poison = np.where(invalid, np.nan, 1.0)
            shapes, loc, scale = [shape * poison for shape in shapes], loc * poison, scale * poison
        self.family, self.shapes, self.loc, self.scale = family, shapes, loc, scale
        self.is_bounded = "bounds" in family.formulas
        bounds: Any = self.formula("bounds") if self.is_bounded else (-np.inf, np.inf)
        self.low, self.high = bounds

    def formula(self, name: str, *point: Array) -> Array:
        return self.family.formulas[name](*point, *self.shapes)

    def standard(self, x: Array) -> Array:
        if self.family.is_discrete:
            return x - self.loc
        return (x - self.loc) / self.scale

    def logpdf(self, x: Array) -> Array:
        return self._density(x, lambda logarithm: logarithm, -np.inf)

    def pdf(self, x: Array) -> Array:
        is_infinite = np.isinf(x) & (self.scale > 0)
        return replaced(is_infinite, 0, self._density(replaced(is_infinite, 0, x), np.exp, 0))

    def _density(self, x: Array, from_log: Formula, otherwise: float) -> Array:
        z = self.standard(x)
        outside = self.formula("vanishes", z)
        if self.is_bounded:
            outside = outside | (z < self.low) | (z > self.high)
        if self.family.is_discrete:
            outside = outside | (np.floor(z) < z)
        logarithm = self.formula("logpdf", replaced(outside, self.family.inside, z))
        return replaced(outside, otherwise, from_log(logarithm - np.log(self.scale)))

    def cdf(self, x: Array) -> Array:
        return self._tail(x, "cdf", 0, 1)

    def sf(self, x: Array) -> Array:
        return self._tail(x, "sf", 1, 0)

    def logcdf(self, x: Array) -> Array:
        if "logcdf" in self.family.formulas:
            return self._tail(x, "logcdf", -np.inf, 0)
        return _log_probability(self.cdf(x), self.sf(x))

    def logsf(self, x: Array) -> Array:
        if "logsf" in self.family.formulas:
            return self._tail(x, "logsf", 0, -np.inf)
        return _log_probability(self.sf(x), self.cdf(x))

    def _tail(self, x: Array, name: str, left: float, right: float) -> Array:
        # An infinite cut point is usual in ordinal models, and must not reach a derivative.
        z = self.standard(replaced(np.isinf(x), 0, x))
        place = replaced(np.isinf(x), x * stop_gradient(self.scale), z)
        if self.family.is_discrete:
            z, below = np.floor(z), place < self.low
        else:
            below = place <= self.low
        above = place >= self.high
        inner = self.formula(name, replaced(below | above, self.family.inside, z))
        return replaced(below, left, replaced(above, right, inner))

    def ppf(self, q: Array) -> Array:
        return self._quantile(q, "ppf", self.low, self.high)

    def isf(self, q: Array) -> Array:
        return self._quantile(q, "isf", self.high, self.low)

    def _quantile(self, q: Array, name: str, at_zero: float, at_one: float) -> Array:
        q = q * replaced((q < 0) | (q > 1), np.nan, np.float64(1))
        z = self.formula(name, replaced((q == 0) | (q == 1), 0.5, q))
        z = replaced(q == 0, at_zero, replaced(q == 1, at_one, z))
        is_infinite = np.isinf(z) & (self.scale > 0)
        return replaced(is_infinite, z, replaced(is_infinite, 0, z) * self.scale + self.loc)

    def median(self) -> Array:
        return self.ppf(np.float64(0.5))

    def interval(self, confidence: Array) -> tuple[Array, Array]:
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def mean(self) -> Array:
        return self.formula("mean") * self.scale + self.loc

    def var(self) -> Array:
        return self.formula("var") * self.scale**2

    def std(self) -> Array:
        return np.sqrt(self.formula("var")) * self.scale

    def entropy(self) -> Array:
        return self.formula("entropy") + np.log(self.scale)


def _log_probability(p: Array, complement: Array) -> Array:
    is_large, is_zero = p > 0.5, p == 0
    small = np.where(is_zero, -np.inf, np.log(np.where(is_large | is_zero, 1, p)))
    return np.where(is_large, np.log1p(-np.where(is_large, complement, 0)), small)


_METHODS: dict[str, tuple[str, str | None, Formula]] = {
    "pdf": ("logpdf", "x", Member.pdf),
    "logpdf": ("logpdf", "x", Member.logpdf),
    "cdf": ("cdf", "x", Member.cdf),
    "logcdf": ("cdf", "x", Member.logcdf),
    "sf": ("sf", "x", Member.sf),
    "logsf": ("sf", "x", Member.logsf),
    "ppf": ("ppf", "q", Member.ppf),
    "isf": ("isf", "q", Member.isf),
    "median": ("ppf", None, Member.median),
    "interval": ("ppf", "confidence", Member.interval),
    "mean": ("mean", None, Member.mean),
    "var": ("var", None, Member.var),
    "std": ("var", None, Member.std),
    "entropy": ("entropy", None, Member.entropy),
}
"""For each method, the formula that it needs and SciPy's name for its first argument."""


def _register(
    family: Family, name: str, public: str, point: str | None, composite: Formula
) -> None:
    shapes = (getattr(stats, name).shapes or "").replace(",", " ").split()
    points = [] if point is None else ["k" if family.is_discrete and point == "x" else point]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    defaults = {"loc": 0.0} if family.is_discrete else {"loc": 0.0, "scale": 1.0}
    signature = inspect.Signature(
        [inspect.Parameter(required, kind) for required in (*points, *shapes)]
        + [inspect.Parameter(key, kind, default=value) for key, value in defaults.items()]
    )

    @implements(method(name, public), ordered=True)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            given = {"loc": 0.0, "scale": 1.0} | signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            problem = f"calls {name}.{public} wrongly ({error})"
            raise TypeError(explain(problem, f"Its arguments are {signature}.")) from None
        values = {key: cast(value, np.float64) for key, value in given.items()}
        member = Member(family, [values[key] for key in shapes], values["loc"], values["scale"])
        result = composite(member, *[values[key] for key in points])
        if type(result) is tuple:
            return result
        return np.broadcast_to(result, np.broadcast_shapes(*[x.shape for x in values.values()]))
