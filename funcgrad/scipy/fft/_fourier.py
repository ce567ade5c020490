"""SciPy's names for NumPy's Fourier transforms. Options that only tune their speed are ignored."""

from __future__ import annotations

from typing import Any

import scipy.fft

from funcgrad.arrays.registry import implements
from funcgrad.core.ir import Array
from funcgrad.numpy.algebra import fourier
from funcgrad.numpy.algebra.fourier import Transform, checked_norm, listed_sizes, one_size


def _register(name: str, transform: Transform) -> None:
    @implements(getattr(scipy.fft, name))
    def along_one(
        x: Array,
        n: Any = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
    ) -> Array:
        return transform(x, one_size(x, n, axis), checked_norm(norm))

    for suffix, usual_axes in (("2", (-2, -1)), ("n", None)):

        @implements(getattr(scipy.fft, name + suffix))
        def along_several(
            x: Array,
            s: Any = None,
            axes: Any = usual_axes,
            norm: str | None = None,
            overwrite_x: bool = False,
            workers: int | None = None,
        ) -> Array:
            return transform(x, listed_sizes(x, s, axes), checked_norm(norm))


for _name, _transform in fourier.TRANSFORMS.items():
    _register(_name, _transform)

for _name in ("fftshift", "ifftshift", "fftfreq", "rfftfreq"):
    implements(getattr(scipy.fft, _name))(getattr(fourier, _name).__wrapped__)
