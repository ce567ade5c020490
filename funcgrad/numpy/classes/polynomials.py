"""`poly1d` and the series classes of numpy.polynomial, with traced coefficients and arguments."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import polynomial

from funcgrad.arrays.traced_array import holds_traced_array, is_traced, unwrap, wrap
from funcgrad.numpy.forwarding import StandIn, forwarded_function, replace
from funcgrad.numpy.functions.creation import array, asarray
from funcgrad.numpy.functions.series import mapped_linearly

_mapdomain = forwarded_function(polynomial.polyutils.mapdomain)
_getdomain = forwarded_function(polynomial.polyutils.getdomain)
_OPERATIONS = "add sub mul div pow val int der fit line roots fromroots".split()  # noqa: SIM905


class poly1d(np.poly1d, StandIn):
    __doc__ = np.poly1d.__doc__

    def __init__(self, c_or_r: Any, r: bool = False, variable: Any = None) -> None:
        given = asarray(c_or_r) if holds_traced_array([c_or_r]) else c_or_r
        np.poly1d.__init__(self, given, r, variable)

    def __call__(self, val: Any) -> Any:
        return np.poly1d.__call__(self, asarray(val) if holds_traced_array([val]) else val)


class _Series:
    """Overrides the methods of NumPy's series that convert their values before using them."""

    def __init__(
        self: Any, coef: Any, domain: Any = None, window: Any = None, symbol: str = "x"
    ) -> None:
        parts = {"coef": coef, "domain": domain, "window": window}
        traced = {name: array(x, ndmin=1) * 1.0 for name, x in parts.items() if is_traced(x)}
        parts.update({name: np.zeros(x.shape) for name, x in traced.items()})
        super().__init__(**parts, symbol=symbol)  # type: ignore[call-arg]
        vars(self).update(traced)

    def __call__(self: Any, arg: Any) -> Any:
        if hasattr(arg, "coef") and holds_traced_array([self.coef]):  # A composition of two series.
            units = np.eye(len(self.coef))
            terms = [type(self)(unit, self.domain, self.window)(arg) for unit in units]
            return sum(term * c for term, c in zip(terms, self.coef, strict=True))
        if not holds_traced_array([arg, self.coef, self.domain, self.window]):
            return super().__call__(arg)  # type: ignore[misc]
        return self._val(_mapdomain(arg, self.domain, self.window), self.coef)

    def roots(self: Any) -> Any:
        return _mapdomain(self._roots(self.coef), self.window, self.domain)

    def convert(self: Any, domain: Any = None, kind: Any = None, window: Any = None) -> Any:
        def converted(coef: np.ndarray) -> Any:
            series = type(self)(coef, self.domain, self.window, self.symbol)
            return super(_Series, series).convert(domain, kind, window)  # type: ignore[misc]

        if not is_traced(self.coef):
            return converted(self.coef)
        result = converted(np.ones(1))
        result.coef = wrap(mapped_linearly(lambda unit: converted(unit).coef, unwrap(self.coef)))
        return result

    @classmethod
    def fit(
        cls: Any,
        x: Any,
        y: Any,
        deg: Any,
        domain: Any = None,
        rcond: Any = None,
        full: bool = False,
        w: Any = None,
        window: Any = None,
        symbol: str = "x",
    ) -> Any:
        if not is_traced(x, domain, window):
            return super().fit(x, y, deg, domain, rcond, full, w, window, symbol)  # type: ignore[misc]
        domain = _getdomain(x) if domain is None else domain if len(domain) else cls.domain
        window = cls.window if window is None else window
        found = cls._fit(_mapdomain(x, domain, window), y, deg, rcond, full, w)
        series = cls(found[0] if full else found, domain, window, symbol)
        return (series, found[1]) if full else series

    @classmethod
    def fromroots(
        cls: Any, roots: Any, domain: Any = (), window: Any = None, symbol: str = "x"
    ) -> Any:
        if not is_traced(roots, domain, window):
            domain = [] if domain is not None and not len(domain) else domain
            return super().fromroots(roots, domain, window, symbol)  # type: ignore[misc]
        domain = _getdomain(roots) if domain is None else domain if len(domain) else cls.domain
        window = cls.window if window is None else window
        offset, scale = polynomial.polyutils.mapparms(domain, window)
        coef = cls._fromroots(offset + scale * asarray(roots)) / scale ** len(roots)
        return cls(coef, domain, window, symbol)


def _stand_in_for(original: Any) -> None:
    members: dict[str, Any] = {
        f"_{name}": staticmethod(forwarded_function(getattr(original, f"_{name}")))
        for name in _OPERATIONS
    }
    members |= {"__doc__": original.__doc__, "__module__": "funcgrad.numpy.polynomial"}
    replace(original, type(original)(original.__name__, (_Series, original, StandIn), members))


replace(np.poly1d, poly1d)
for _name in ("Polynomial", "Chebyshev", "Legendre", "Laguerre", "Hermite", "HermiteE"):
    _stand_in_for(getattr(polynomial, _name))
