"""A masked array whose data are traced. Like `in_python`, this module is followed.

What lies under the mask is replaced before each operation, so it cannot spoil a derivative.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY

_REDUCING = "sum", "prod", "mean", "var", "std", "min", "max"
_MOVING = "reshape", "ravel", "flatten", "transpose", "squeeze", "swapaxes", "copy"
_DOMAINS = (np.sqrt, np.log, np.log2, np.log10, np.arcsin, np.arccos, np.arccosh, np.arctanh,
            np.divide, np.floor_divide, np.remainder, np.fmod)  # fmt: skip
"""Where these are not finite, NumPy masks the result."""


def parts(value: Any) -> tuple[Any, Any]:
    if isinstance(value, np.ma.MaskedArray):
        return value.data, np.broadcast_to(value.mask, value.shape)
    return value, False


def _made(data: Any, mask: Any) -> Any:
    if np.ndim(data) == 0:
        return np.ma.masked if mask else np.asarray(data)[()]
    return Masked(data, np.array(np.broadcast_to(mask, np.shape(data))))


def where(condition: Any, a: Any, copy: bool = True) -> Any:
    """`np.ma.masked_where`."""
    (data, mask), (chosen, unknown) = parts(a), parts(condition)
    data = np.array(data) if copy else np.asarray(data)
    return Masked(
        data, np.array(np.broadcast_to(np.logical_or(chosen, mask | unknown), data.shape))
    )


def invalid(a: Any, copy: bool = True) -> Any:
    return where(~np.isfinite(parts(a)[0]), a, copy)


def array(data: Any, mask: Any = False, *, copy: bool = False) -> Any:
    return where(mask, data, copy)


def applied(ufunc: np.ufunc, *operands: Any, has_domain: bool = False) -> Any:
    pairs, mask = [parts(x) for x in operands], np.False_
    for _, own in pairs:
        mask = mask | own
    if has_domain or ufunc in _DOMAINS:
        with np.errstate(all="ignore"):
            mask = mask | ~np.isfinite(ufunc(*[data for data, _ in pairs]))
    result = ufunc(*[np.where(mask, np.asarray(0.5, _type(x)), x) for x, _ in pairs])
    return _made(np.where(mask, pairs[0][0], result).astype(result.dtype), mask)


def _type(value: Any) -> Any:
    return np.asarray(value).dtype


def _refusal(use: str) -> Exception:
    problem = f"uses {use} of a masked array that holds traced values, and has no rule for that"
    return UnsupportedError(explain(problem, "Compute with .filled(0), or with .data and .mask."))


class Masked:
    """Passes for a MaskedArray, in arithmetic, reductions and reading."""

    __array_priority__ = 200.0
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, data: Any, mask: Any) -> None:
        self.data, self.mask = data, mask

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ma.MaskedArray

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ma.MaskedArray, name):
            raise AttributeError(name)
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.data, name)
        if name in _REDUCING:
            return lambda *args, **kwargs: self._reduced(name, *args, **kwargs)
        if name in _MOVING:
            return lambda *args: Masked(*[getattr(x, name)(*args) for x in (self.data, self.mask)])
        if name == "T":
            return self.transpose()
        raise _refusal(f".{name}")

    def _reduced(
        self, name: str, axis: Any = None, *, keepdims: bool = False, ddof: int = 0
    ) -> Any:
        how = {"axis": axis, "keepdims": keepdims}
        count = np.sum(~self.mask, **how)
        if name in ("var", "std"):
            squares = abs(self - self._reduced("mean", axis, keepdims=True)) ** 2
            result = np.sum(squares.filled(0), **how) / np.maximum(count - ddof, 1)
            result = np.sqrt(np.where(count > ddof, result, 1)) if name == "std" else result
        elif name == "mean":
            result = np.sum(self.filled(0), **how) / np.maximum(count, 1)
        else:
            neutral = {"sum": 0, "prod": 1, "min": np.inf, "max": -np.inf}[name]
            result = getattr(np, name)(self.filled(neutral), **how)
        return _made(result, count <= ddof)

    def filled(self, fill_value: Any = 1e20) -> Any:
        return np.where(self.mask, fill_value, self.data)

    def compressed(self) -> Any:
        return self.data[~self.mask]

    def count(self, axis: Any = None) -> Any:
        return np.sum(~self.mask, axis)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise _refusal("the bare data")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature or ufunc.nout > 1:
            raise _refusal(f"this form of {ufunc.__name__}")
        return applied(ufunc, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__.replace("amin", "min").replace("amax", "max")
        if name in ("shape", "ndim", "size"):
            return function(self.data, *args[1:], **kwargs)
        if name not in (*_REDUCING, "ravel", "reshape", "transpose") or args[0] is not self:
            raise _refusal(f"np.{name}")
        return getattr(self, name)(*args[1:], **kwargs)

    def __len__(self) -> int:
        return len(self.data)

    def __bool__(self) -> bool:
        return bool(self.data)

    def __getitem__(self, key: Any) -> Any:
        data, mask = self.data[key], self.mask[key]
        return Masked(data, mask) if np.ndim(data) else _made(data, mask)

    def __repr__(self) -> str:
        return f"masked_array(data={self.data!r}, mask={self.mask!r})"


def _define(name: str, ufunc: np.ufunc) -> None:
    def operate(*operands: Any) -> Any:
        return applied(ufunc, *operands, has_domain=name == "pow")

    def refuse(self: Masked, other: Any) -> Any:
        raise _refusal("an update in place")

    setattr(Masked, f"__{name}__", operate)
    if name in ARITHMETIC:
        setattr(Masked, f"__r{name}__", lambda self, other: operate(other, self))
        setattr(Masked, f"__i{name}__", refuse)


for _name, _ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
    if _name not in ("matmul", "divmod"):
        _define(_name, _ufunc)


def _on_masked(name: str) -> Any:
    return lambda a, *args, **kwargs: getattr(array(a), name)(*args, **kwargs)


def _masking(ufunc: np.ufunc) -> Any:
    return lambda x, value, copy=True: where(ufunc(x, value), x, copy)


FUNCTIONS: dict[Any, Any] = {
    np.ma.masked_where: where,
    np.ma.masked_invalid: invalid,
    np.ma.array: lambda data, **options: array(data, **options),
    np.ma.MaskedArray: array,
    np.ma.getdata: lambda a: parts(a)[0],
    np.ma.getmaskarray: lambda a: array(a).mask,
    **{getattr(np.ma, x): _on_masked(x) for x in (*_REDUCING, "filled", "compressed", "count")},
    **{
        getattr(np.ma, f"masked_{x}"): _masking(getattr(np, x))
        for x in ("less", "less_equal", "greater", "greater_equal")
    },
}
"""What stands for the functions of `np.ma`, if they are given a traced value."""
