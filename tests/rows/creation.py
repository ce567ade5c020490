"""Making arrays, ranges and grids, asking about them, and applying functions to them."""

import numpy as np

import funcgrad.numpy as fnp
from tests.harness import Case, complexes, floats, positive
from tests.shorthand import each

M, V, S = floats(2, 3), floats(4), floats()
CONVERSIONS = [
    fnp.array, fnp.asarray, fnp.asanyarray, fnp.ascontiguousarray, fnp.asfortranarray, fnp.require,
    fnp.asarray_chkfinite,
]  # fmt: skip
INQUIRIES = [np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, fnp.isscalar, fnp.iterable]
INDICES = [np.diag_indices_from, np.tril_indices_from, np.triu_indices_from]
FORMATS = [np.array2string, np.array_str, np.array_repr]
SCALAR_FORMATS = [fnp.format_float_positional, fnp.format_float_scientific]


def types(x):
    kinds = [np.result_type(x, 1), np.common_type(x), fnp.mintypecode([x])]
    return [x.astype(kind) for kind in kinds], np.can_cast(x, np.float32)


def printed(x):
    texts = [f(x) for f in FORMATS] + [f(x[0]) for f in SCALAR_FORMATS]
    return np.array([sum(map(ord, text)) for text in texts]) * x[0]


def stepped(x, scale):
    pieces = [0.5, lambda y, k: k * np.sqrt(y), lambda y, k: y**2]
    return fnp.piecewise(x, [x < -1, x > 0], pieces, scale)


def vectorized(x, y):
    both = fnp.vectorize(lambda a, b, n: (a * b, a**n), excluded={"n"})
    return both(x, y[0], n=2), fnp.vectorize(np.outer, signature="(m),(n)->(m,n)")(x, y)


DRAWS = ["normal", "laplace", "logistic", "gumbel", "lognormal", "uniform"]
ASSERTIONS = [
    getattr(fnp.testing, f"assert_{name}")
    for name in ("allclose", "equal", "almost_equal", "array_equal", "array_almost_equal")
]


def drawn(loc, scale):
    state = np.random.get_state()
    np.random.seed(0)
    found = []
    for source in (fnp.random, fnp.random.default_rng(0), fnp.random.RandomState(0)):
        source.shuffle(rows := fnp.outer(loc, loc))
        found += [getattr(source, name)(loc, loc**2 + 3) for name in DRAWS]
        found += [source.exponential(scale, (2, 3)), source.permutation(loc), rows]
    np.random.set_state(state)
    return found


def asserted(x):
    for assertion in ASSERTIONS:
        assertion(x, x + 0)
    fnp.testing.assert_array_less(x, x + 1)
    fnp.testing.assert_approx_equal(x[0], x[0])
    return x


def aliased(x):
    return [x * np.may_share_memory(x, y) for y in (x[1:], x + 1, np.ones(4))]


CASES = [
    Case(
        drawn,
        V,
        positive(),
        covers=[getattr(np.random, n) for n in [*DRAWS, "exponential", "permutation", "shuffle"]],
        static=False,
    ),
    Case(
        asserted,
        V,
        covers=[*ASSERTIONS, np.testing.assert_array_less, np.testing.assert_approx_equal],
        static=False,
    ),
    Case(aliased, V, covers=[np.may_share_memory]),
    Case(lambda a, b: [f([[a, 1], b[:2]]) for f in CONVERSIONS], S, V, covers=CONVERSIONS),
    each(np.zeros_like, np.ones_like, args=[M], dtype=[None, int], shape=[None, 2]),
    Case(lambda x: np.empty_like(x).shape, M, covers=[np.empty_like]),
    Case(np.full_like, M, complexes(3), dtype=[complex]),
    Case(fnp.full, (2, 4), V),
    Case(fnp.arange, positive(), 9, positive(), static=False),
    Case(np.linspace, S, V, num=[0, 1, 5], endpoint=[True, False], axis=[-1]),
    Case(np.linspace, 0, complexes(), 3, retstep=[True]),
    Case(np.logspace, S, S, 4, False, positive(2), axis=[0, 1]),
    Case(lambda a, b: np.geomspace(-a, -b, 4), positive(), positive(2), covers=[np.geomspace]),
    Case(np.meshgrid, V, M, S, indexing=["xy", "ij"], sparse=[False, True]),
    Case(fnp.kaiser, 6, positive()),
    Case(
        lambda a, v: [fnp.r_[0, v, a:2:3j, [a]], fnp.r_["1,2,0", v, v], fnp.c_[v, :4]],
        S,
        V,
        name="r_",
    ),
    Case(
        lambda a: [fnp.mgrid[a:2:3j, :2], fnp.ogrid[:a:2j, :3], fnp.mgrid[:a:4j]], S, name="mgrid"
    ),
    Case(lambda x: [f(x) for f in INQUIRIES + INDICES], floats(3, 3), covers=INQUIRIES + INDICES),
    Case(types, V, covers=[np.result_type, np.common_type, np.mintypecode, np.can_cast]),
    Case(printed, V, covers=FORMATS + SCALAR_FORMATS, static=False, orders=0),
    Case(np.apply_along_axis, lambda row: np.outer(row, row[:1]), 1, floats(2, 3, 2)),
    Case(np.apply_over_axes, np.prod, floats(2, 3, 2), [0, -1]),
    Case(stepped, floats(9), S, covers=[np.piecewise]),
    Case(vectorized, M, V),
    Case(lambda x: fnp.fromfunction(lambda i, j: x * i + j, (2, 3)), S, covers=[np.fromfunction]),
    Case(lambda x: fnp.fromiter((y**2 for y in x), float, 3), V, covers=[np.fromiter]),
    Case(lambda x: [sum(i) * y for i, y in fnp.ndenumerate(x)], M, name="ndenumerate"),
]
