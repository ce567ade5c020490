"""One set of checks for every operation. A test is a row: `Case(np.sum, floats(3, 4), axis=[0])`.

Each row's value and dtype are checked against the function on plain arrays, both modes to second
order against finite differences, `vmap` against a loop, and `jit` against no `jit`.
"""

import itertools
from dataclasses import dataclass

import numpy as np

import funcgrad as fg


@dataclass(frozen=True)
class Draw:
    """An argument that is drawn at random and traced. Any other argument is passed as it is."""

    make: object

    def then(self, change):
        return Draw(lambda rng: np.asarray(change(self.make(rng))))


def floats(*shape, low=-2.0, high=2.0, dtype=np.float64):
    return Draw(lambda rng: rng.uniform(low, high, shape).astype(dtype))


def positive(*shape, dtype=np.float64):
    return floats(*shape, low=0.5, high=2.0, dtype=dtype)


def complexes(*shape):
    return Draw(lambda rng: np.asarray(rng.normal(size=shape) + 1j * rng.normal(size=shape)))


def integers(*shape, low=-5, high=6, dtype=np.int64):
    return Draw(lambda rng: rng.integers(low, high, shape).astype(dtype))


def booleans(*shape):
    return Draw(lambda rng: np.asarray(rng.random(shape) < 0.5))


class Case:
    """`options` are lists of values for keyword arguments; every combination is checked.

    `static=False`: the result's shape depends on values, so there is no `jit` or `vmap`.
    `covers`: the NumPy or SciPy functions that a lambda stands for, for the coverage test.
    """

    def __init__(
        self, function, *args, name=None, covers=(), static=True, orders=2, slack=1.0, **options
    ):
        self.function, self.args, self.options = function, args, options
        self.static, self.orders, self.slack = static, orders, slack
        self.covers = [getattr(f, "__wrapped__", f) for f in covers] + [*covers, function]
        self.covers.append(getattr(function, "__wrapped__", function))
        self.name = name or (covers[0] if covers else function).__name__

    def draw(self, rng):
        return [arg.make(rng) for arg in self.args if isinstance(arg, Draw)]

    def variants(self):
        """For each combination of options, a function from the drawn arguments to a flat list."""
        for values in itertools.product(*self.options.values()):
            options = dict(zip(self.options, values, strict=True))

            def run(*drawn, options=options):
                rest = iter(drawn)
                args = [next(rest) if isinstance(arg, Draw) else arg for arg in self.args]
                return fg.tree.leaves(self.function(*args, **options))

            yield run

    def together(self):
        """All the variants as one function, so that a row compiles once."""
        variants = list(self.variants())
        return lambda *drawn: [leaf for run in variants for leaf in run(*drawn)]


def assert_same(found, expected, slack=1.0):
    """Equal trees of arrays, with equal shapes and dtypes, to rounding."""
    found, expected = fg.tree.leaves(found), fg.tree.leaves(expected)
    assert len(found) == len(expected)
    for ours, theirs in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind not in "fc":
            np.testing.assert_array_equal(ours, theirs)
            continue
        tolerance = slack * {2: 1e-2, 4: 3e-5}.get(theirs.real.itemsize, 1e-11)
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * scale)


def is_inexact(x):
    return np.result_type(getattr(x, "dtype", type(x))).kind in "fc"


def random_like(x, rng):
    draw = rng.normal(size=(2, *np.shape(x)))
    return np.asarray(
        draw[0] + 1j * draw[1] if np.iscomplexobj(x) else draw[0], np.asarray(x).dtype
    )


def check_derivatives(f, args, rng, orders=2, slack=1.0):
    """`f` maps inexact arrays to a list of them. Higher orders check each mode of each mode."""
    outs = f(*args)
    tangents = tuple(random_like(x, rng) for x in args)
    cotangents = [random_like(y, rng) for y in outs]

    def forward(*xs):
        return fg.jvp(f, xs, tangents)[1]

    def backward(*xs):
        return list(fg.vjp(f, *xs)[1](cotangents))

    slopes, pulled = forward(*args), backward(*args)
    assert [y.dtype for y in slopes] == [np.asarray(y).dtype for y in outs]
    assert [(x.shape, x.dtype) for x in pulled] == [(x.shape, x.dtype) for x in args]
    is_double = all(np.asarray(x).real.itemsize == 8 for x in (*args, *outs))
    if is_double:
        step = 1e-6
        ahead, behind = (
            f(*[np.asarray(x + side * t) for x, t in zip(args, tangents, strict=True)])
            for side in (step, -step)
        )
        for slope, a, b in zip(slopes, ahead, behind, strict=True):
            scale = max(np.abs(slope).max(initial=1), np.abs(a).max(initial=1) * 1e-2)
            np.testing.assert_allclose(
                slope, (a - b) / (2 * step), rtol=0, atol=2e-6 * scale * slack
            )
    left = [np.real(g * t).ravel() for g, t in zip(cotangents, slopes, strict=True)]
    right = [np.real(g * t).ravel() for g, t in zip(pulled, tangents, strict=True)]
    left, right = np.concatenate([[0], *left]), np.concatenate([[0], *right])
    tolerance = (1e-10 if is_double else 1e-4) * slack * (1 + np.abs(left).sum())
    assert abs(left.sum() - right.sum()) <= tolerance
    if orders > 1:
        check_derivatives(lambda *xs: forward(*xs) + backward(*xs), args, rng, orders - 1, slack)


def check(case, seed=0):
    rng = np.random.default_rng(seed)
    f, args = case.together(), case.draw(rng)
    expected = f(*args)
    free = [n for n, x in enumerate(args) if is_inexact(x)]

    def smooth_part(*xs, fixed=args):
        merged = [xs[free.index(n)] if n in free else x for n, x in enumerate(fixed)]
        return [y for y in f(*merged) if is_inexact(y)]

    def pulled(*all_args):
        xs = [all_args[n] for n in free]
        outs, pullback = fg.vjp(lambda *xs: smooth_part(*xs, fixed=all_args), *xs)
        return pullback(outs)

    inexact = [args[n] for n in free]
    if free:
        traced = fg.vjp(smooth_part, *inexact)[0]
        assert_same(traced, [y for y in expected if is_inexact(y)], case.slack)
        if case.orders:
            check_derivatives(smooth_part, inexact, rng, case.orders, case.slack)
    if not case.static:
        return
    has_gradient = bool(free and case.orders)
    compiled = fg.jit(lambda *xs: (f(*xs), pulled(*xs) if has_gradient else ()))(*args)
    assert_same(compiled[0], expected, case.slack)
    if has_gradient:
        assert_same(compiled[1], pulled(*args), 100 * case.slack)
    examples = [args, case.draw(rng)]
    choices = {
        tuple(only in (n, None) for n in range(len(args))) for only in (None, 0, len(args) - 1)
    }
    for mapped in sorted(choices):
        rows = [
            [x if on else base for x, base, on in zip(row, args, mapped, strict=True)]
            for row in examples
        ]
        stacked = [
            np.stack(xs) if on else xs[0]
            for xs, on in zip(zip(*rows, strict=True), mapped, strict=True)
        ]

        def with_cells(*xs):
            return f(*map(fg.numpy.asarray, xs))

        found = fg.vmap(with_cells, tuple(0 if on else None for on in mapped))(*stacked)
        assert_same(
            found, [np.stack(ys) for ys in zip(*[f(*row) for row in rows], strict=True)], case.slack
        )
