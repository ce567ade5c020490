"""`scipy.ndimage`."""

from funcgrad.scipy import ndimage
from tests.harness import Case, complexes, floats

MODES = ["reflect", "constant", "nearest", "mirror", "grid-wrap"]
KERNELS = [ndimage.correlate, ndimage.convolve]
LINES = [ndimage.correlate1d, ndimage.convolve1d]
STENCILS = [ndimage.laplace, ndimage.sobel, ndimage.prewitt, ndimage.uniform_filter]


def each(functions):
    return lambda *args, **options: [function(*args, **options) for function in functions]


CASES = [
    Case(each(KERNELS), floats(3, 4), floats(2, 3), origin=[0, (-1, 1)], covers=KERNELS, orders=1),
    Case(each(LINES), floats(3), complexes(4), mode=MODES, cval=[2], covers=LINES, orders=0),
    Case(each(STENCILS), floats(3, 3), mode=[("wrap", "constant")], cval=[1], covers=STENCILS),
    Case(ndimage.uniform_filter1d, floats(4, dtype="f4"), 2, origin=[0, -1]),
    Case(ndimage.gaussian_filter, floats(3, 4), (0, 0.6), order=[0, 1, 2], orders=1),
    Case(ndimage.gaussian_filter1d, floats(4), floats(low=1, high=2), radius=[2]),
    Case(
        ndimage.map_coordinates,
        floats(16),
        floats(1, 30, low=-9, high=25),
        order=[0, 1, 3],
        mode=[*MODES, "grid-constant"],
        cval=[2],
        orders=0,
    ),
    Case(ndimage.shift, floats(3, 4), floats(2), order=[1], orders=1),
    Case(ndimage.shift, floats(4), floats(), mode=["mirror"], name="cubic_shift"),
]
