"""einsum, tensordot and numpy.linalg. No matrix is symmetric, even where one triangle is read."""

import numpy as np
from numpy import linalg

from tests.harness import Case, booleans, complexes, floats, integers, positive

INF = np.inf


def dominant(draw):
    """Well conditioned, and positive definite whichever triangle is read."""
    return draw.then(lambda a: a + 3 * a.shape[-1] * np.eye(*a.shape[-2:], dtype=a.dtype))


def pivoting(draw):
    """Well conditioned, but only after rows have been exchanged."""
    return dominant(draw).then(lambda a: np.roll(a, 1, -2))


def spread(draw):
    """With eigenvalues and singular values far enough apart for finite differences."""
    return draw.then(
        lambda a: a / 2 + np.eye(*a.shape[-2:], dtype=a.dtype) * np.arange(2, 3 * a.shape[-1], 3)
    )


def both(function, *shapes, make=pivoting, **options):
    """A real and a complex row; `make` conditions the first argument."""
    name = options.pop("name", None) or options.get("covers", [function])[0].__name__
    return [
        Case(
            function,
            make(draw(*shapes[0])),
            *[draw(*shape) for shape in shapes[1:]],
            name=f"{name}-{draw.__name__}",
            **options,
        )
        for draw in (floats, complexes)
    ]


def einsums(a, b, square, row):
    return [
        np.einsum("ijk,kj", a, b),
        np.einsum("...k,k...->...", a, b),
        np.einsum("ijk,kl,jl->i", a, b, square, optimize=True),
        np.einsum("ii", square),
        np.einsum("ii->i", square),
        np.einsum("ijk->kj", a),
        np.einsum("jj,kj,lj->lk", square, b, row),
        np.einsum("kj,kj->jk", b, row),
        np.einsum("kj,kj", b, row),
        np.einsum("Ba,aA", b, square),
        np.einsum(",ij,kl->ilj", 2.0, square, row),
        np.einsum(a, [0, ..., 30], b, [30, 1], [..., 1, 0]),
        np.einsum(square, [1, 0]),
        np.einsum("ab,bc,cd,de,ef,fa", *[square / 2] * 6),
    ]


def solutions(a, b):
    return linalg.solve(a, b), linalg.solve(a[0, 0], b), linalg.solve(a, b[0, :, 0])


def thin_part(a):
    """The default call, of which most code keeps only the leading vectors."""
    u, s, vh = linalg.svd(a)
    return u[..., : len(s)], s, vh[: len(s)]


def real_eigenpairs(a):
    return [x.astype(complex) for x in (*linalg.eig(a), linalg.eigvals(a))]


def rotating(draw):
    return spread(draw).then(lambda a: a + np.array([[0, 6, 0], [-5, 0, 0], [0, 0, 0]]))


def low_rank(left, right):
    a = left @ right
    return linalg.pinv(a, 1e-10), linalg.lstsq(a, left[:, 0] ** 2, 1e-10)[::2]


def array_api(a, b):
    return [
        linalg.matmul(a, b),
        linalg.vecdot(a, b, axis=-2),
        linalg.outer(a[0, 0], b[1]),
        linalg.cross(a, b),
        linalg.trace(a, offset=1),
        linalg.diagonal(a, offset=-1),
        linalg.matrix_transpose(a),
        linalg.tensordot(a, b, axes=1),
    ]


def narrow(a):
    return [
        linalg.solve(a, a[0] + 1),
        linalg.inv(a),
        linalg.cholesky(a),
        linalg.det(a),
        linalg.slogdet(a),
        linalg.qr(a),
        linalg.eigh(a),
        linalg.svdvals(a),
        linalg.pinv(a),
        linalg.norm(a),
    ]


API = "matmul vecdot outer cross trace diagonal matrix_transpose tensordot"

CASES = [
    Case(einsums, floats(2, 3, 4), floats(4, 3), floats(3, 3), floats(1, 3), covers=[np.einsum]),
    Case(
        lambda z, n, flags: (np.einsum("ij,jk", z, n), np.einsum("ij,kj", flags, flags)),
        complexes(2, 3),
        integers(3, 2),
        booleans(3, 2),
        name="einsum-dtypes",
    ),
    Case(
        lambda a, b: np.einsum(
            "ij,jk,kl", a, b, a, optimize=np.einsum_path("ij,jk,kl", a, b, a)[0]
        ),
        floats(2, 3),
        floats(3, 2),
        covers=[np.einsum_path],
    ),
    Case(np.tensordot, floats(2, 3, 3), floats(3, 3, 2), axes=[0, 1, 2, (0, -1), ([2, 0], [1, 2])]),
    Case(
        lambda *xs: (linalg.multi_dot(xs), linalg.multi_dot(xs[1:-1]), linalg.multi_dot(xs[:-1])),
        *[floats(*shape) for shape in [(2,), (2, 5), (5, 3), (3,)]],
        covers=[linalg.multi_dot],
    ),
    Case(linalg.matrix_power, pivoting(floats(2, 2, 2)), n=[0, 1, 5, -2]),
    Case(array_api, floats(2, 3, 3), floats(3, 3), covers=[vars(linalg)[n] for n in API.split()]),
    *both(solutions, (2, 1, 3, 3), (2, 3, 2), covers=[linalg.solve]),
    Case(linalg.solve, pivoting(floats(14, 14)), floats(14, 9), name="solve-large"),
    Case(linalg.solve, pivoting(floats(40, 3, 3)), floats(40, 3, 1), name="solve-many", orders=1),
    *both(linalg.inv, (2, 3, 3)),
    Case(
        lambda a, b: (
            linalg.tensorsolve(a, b),
            linalg.tensorinv(a),
            linalg.tensorsolve(a.T, b, (0,)),
        ),
        pivoting(floats(4, 4)).then(lambda a: a.reshape(2, 2, 4)),
        floats(2, 2),
        covers=[linalg.tensorsolve, linalg.tensorinv],
    ),
    *both(linalg.cholesky, (2, 3, 3), make=dominant, upper=[False, True]),
    Case(linalg.cholesky, dominant(complexes(99, 99)), name="cholesky-blocked", orders=1),
    Case(lambda a: [linalg.det(a[:n, :n]) for n in range(4)], floats(3, 3), covers=[linalg.det]),
    *both(linalg.det, (2, 4, 4), make=spread),
    *both(linalg.slogdet, (2, 3, 3)),
    *both(linalg.qr, (2, 4, 2), make=spread, mode=["reduced", "r"]),
    *both(linalg.qr, (2, 4), make=spread, name="qr-wide"),
    Case(linalg.qr, spread(floats(3, 2)), "complete", name="qr-complete"),
    *both(linalg.eigh, (2, 3, 3), make=spread, UPLO=["L", "U"]),
    *both(linalg.eigvalsh, (2, 3, 3), make=spread, UPLO=["L", "u"]),
    Case(real_eigenpairs, spread(floats(2, 3, 3)), covers=[linalg.eig, linalg.eigvals]),
    *both(linalg.eig, (3, 3), make=rotating),
    *both(linalg.svd, (2, 3, 3), make=spread),
    *both(lambda a: (thin_part(a), linalg.svd(a.T, False)), (5, 2), make=spread, name="svd-thin"),
    Case(lambda a: (linalg.svd(a), linalg.svd(a.T)), spread(floats(4, 3)), name="svd-null"),
    Case(linalg.svd, spread(complexes(3, 3)), hermitian=[True], compute_uv=[True, False]),
    *both(linalg.svdvals, (2, 2, 3), make=spread),
    *both(lambda a: (linalg.pinv(a), linalg.pinv(a.mT)), (2, 4, 2), covers=[linalg.pinv]),
    Case(linalg.pinv, spread(floats(3, 3)), rtol=[0.4], hermitian=[False, True], name="pinv-cut"),
    Case(linalg.lstsq, spread(floats(3, 3)), floats(3), 0.4, name="lstsq-cut"),
    Case(low_rank, dominant(floats(5, 2)), dominant(floats(2, 4))),
    *both(
        lambda a, b: (linalg.lstsq(a, b), linalg.lstsq(a, b[:, 0]), linalg.lstsq(a.T, b[0], -1)),
        (4, 2),
        (4, 2),
        make=spread,
        covers=[linalg.lstsq],
    ),
    Case(
        lambda a: [linalg.matrix_rank(a @ a.mT), linalg.matrix_rank(a, 2.0), linalg.matrix_rank(a)],
        floats(2, 4, 2),
        covers=[linalg.matrix_rank],
    ),
    *both(linalg.norm, (3, 4), make=spread, ord=[None, 0, 1, 3, -1.5, INF, -INF], axis=[-1]),
    Case(linalg.norm, floats(2, 3, 2), axis=[None, 1, (2, 0)], keepdims=[False, True]),
    Case(
        linalg.norm,
        floats(3, 2, 2),
        ord=["fro", "nuc", 1, -1, 2, -2, INF, -INF],
        axis=[(2, 0)],
        name="norm-matrix",
    ),
    Case(lambda x, p: linalg.norm(x, p + 1), floats(4), positive(), name="norm-order"),
    Case(linalg.vector_norm, floats(2, 3, 2), axis=[None, (0, 2)], ord=[2, 1], keepdims=[True]),
    Case(linalg.matrix_norm, complexes(2, 3, 2), ord=["fro", 2], keepdims=[True]),
    Case(linalg.cond, spread(floats(2, 3, 3)), p=[None, -2, 1, "fro"]),
    Case(narrow, spread(floats(3, 3, dtype=np.float32)).then(np.float32), name="float32", orders=1),
    Case(narrow, spread(floats(2, 2)).then(lambda a: np.int64(4 * a)), name="integers"),
]
