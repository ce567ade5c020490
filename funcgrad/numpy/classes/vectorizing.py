"""`vectorize`: a Python loop, as NumPy's is, so that the function may branch on its values."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.errors import explain
from funcgrad.core.trace import current_trace
from funcgrad.numpy.forwarding import StandIn, replace
from funcgrad.numpy.functions.applying import as_array, gathered


class vectorize(np.vectorize, StandIn):
    __doc__ = np.vectorize.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current_trace.get() is None or not callable(self.pyfunc):
            return super().__call__(*args, **kwargs)
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        arrays = {name: as_array(x) for name, x in given.items() if name not in self.excluded}
        ranks = dict(zip(arrays, self._core_ranks(len(arrays)), strict=True))
        outer = np.broadcast_shapes(*[x.shape[: x.ndim - ranks[n]] for n, x in arrays.items()])
        if not arrays or 0 in outer:
            plain = {**given, **{n: np.zeros(x.shape, x.dtype) for n, x in arrays.items()}}
            return super().__call__(*[plain.pop(n) for n in range(len(args))], **plain)
        for name, x in arrays.items():
            arrays[name] = np.broadcast_to(x, outer + x.shape[x.ndim - ranks[name] :])
        results = []
        for place in np.ndindex(outer):
            row = {**given, **{name: self._element(x[place]) for name, x in arrays.items()}}
            results.append(self.pyfunc(*[row.pop(n) for n in range(len(args))], **row))
        if not isinstance(results[0], tuple):
            return gathered(results, outer, self.otypes and self.otypes[0])
        columns = enumerate(zip(*results, strict=True))
        return tuple(
            gathered(column, outer, self.otypes and self.otypes[n]) for n, column in columns
        )

    def _core_ranks(self, count: int) -> list[int]:
        if self.signature is None:
            return [0] * count
        cores = re.findall(r"\((.*?)\)", self.signature.partition("->")[0])
        if len(cores) != count:
            problem = f"gives {count} arrays to a function of signature {self.signature}"
            raise TypeError(explain(problem, "Give one for each input of the signature."))
        return [len(re.findall(r"\w+", core)) for core in cores]

    def _element(self, value: Any) -> Any:
        """Without a signature, NumPy hands over Python's numbers."""
        is_number = type(value) is TracedArray or isinstance(value, np.generic)
        return value.item() if is_number and self.signature is None else value


replace(np.vectorize, vectorize)
