"""scipy.linalg."""

import numpy as np

from funcgrad.scipy import linalg
from tests.harness import Case, complexes, floats, positive
from tests.rows.algebra import both, dominant, pivoting, rotating, spread

STRUCTURES = ["sym", "her", "pos"]
PATTERNS = [None, "gen", "diagonal", "tridiagonal", "lower triangular", "upper triangular"]


def through_cholesky(a, b, lower):
    factor = linalg.cho_factor(a, lower)
    return factor[0], linalg.cho_solve(factor, b), linalg.cho_solve(factor, b[:, 0])


def through_lu(a, b):
    factors = linalg.lu_factor(a)
    return factors, [linalg.lu_solve(factors, b, trans) for trans in range(3)]


def signed_eigenpairs(a, lower):
    """The signs that SciPy's usual driver gives flip under the smallest change of the matrix."""
    values, vectors = linalg.eigh(a, lower=lower)
    return values, vectors * np.sign(vectors[0 if lower else -1].real)


def pair(a, b):
    return [linalg.eigh(a, b + 9 * np.eye(3), type=kind) for kind in (1, 2, 3)]


def projectors(a):
    """SciPy finds a subset by another method, which may give its vectors other signs."""
    values, vectors = linalg.eigh(a, subset_by_index=[0, 1])
    return values, vectors @ vectors.T, linalg.eigvalsh(a, lower=False, subset_by_index=(2, 2))


def patterns(c, r):
    return [
        linalg.toeplitz(c),
        linalg.toeplitz(c, r),
        linalg.toeplitz(r, c),
        linalg.hankel(c),
        linalg.hankel(c, r),
        linalg.circulant(r),
    ]


def narrow(a):
    return [
        linalg.solve(a, a[0]),
        linalg.solve_triangular(a, a),
        linalg.cholesky(a),
        linalg.det(a).astype(a.dtype),
        linalg.expm(a / 8),
        linalg.lu(a),
        linalg.eigvals(a),
    ]


CASES = [
    *both(
        linalg.solve_triangular,
        (3, 3),
        (3, 2),
        make=dominant,
        trans=[0, "T", 2],
        lower=[False, True],
    ),
    Case(
        linalg.solve_triangular,
        floats(2, 3, 3),
        floats(3),
        unit_diagonal=[True],
        lower=[False, True],
        name="solve_triangular-unit",
    ),
    Case(
        linalg.solve_triangular,
        dominant(floats(30, 2, 2)),
        floats(30, 2, 2),
        trans=[0, 1],
        name="solve_triangular-many",
        orders=1,
    ),
    Case(
        linalg.solve_triangular,
        dominant(floats(19, 19)),
        floats(19, 11),
        trans=[0, 1],
        name="solve_triangular-large",
    ),
    *both(linalg.solve, (3, 3), (3,), make=dominant, assume_a=STRUCTURES, lower=[False, True]),
    Case(linalg.solve, dominant(floats(3, 3)), floats(3, 2), assume_a=PATTERNS),
    Case(linalg.solve, pivoting(floats(2, 3, 3)), floats(3), transposed=[True], name="transposed"),
    Case(linalg.inv, pivoting(floats(2, 3, 3))),
    Case(linalg.det, complexes(2, 3, 3)),
    *both(linalg.cholesky, (3, 3), make=dominant, lower=[False, True]),
    *both(
        through_cholesky,
        (3, 3),
        (3, 2),
        make=dominant,
        lower=[False, True],
        covers=[linalg.cho_factor, linalg.cho_solve],
    ),
    *both(through_lu, (4, 4), (4, 2), covers=[linalg.lu_factor, linalg.lu_solve]),
    Case(
        lambda a: [linalg.lu(a), linalg.lu(a.mT, True), linalg.lu(a[0], p_indices=True)],
        pivoting(floats(2, 4, 3)),
        covers=[linalg.lu],
    ),
    *both(signed_eigenpairs, (3, 3), make=spread, lower=[True, False], covers=[linalg.eigh]),
    *both(pair, (3, 3), (3, 3), make=spread, name="eigh-pair"),
    Case(projectors, spread(floats(3, 3)), covers=[linalg.eigvalsh]),
    Case(
        lambda a: linalg.eigvalsh(a, subset_by_value=(3.5, np.inf)),
        spread(floats(3, 3)),
        name="eigvalsh-by-value",
        static=False,
    ),
    Case(
        lambda a: (linalg.eig(a), linalg.eigvals(a)),
        rotating(floats(3, 3)),
        covers=[linalg.eig, linalg.eigvals],
    ),
    Case(
        lambda a: (linalg.svd(a), linalg.svdvals(a)),
        spread(floats(3, 2)),
        covers=[linalg.svd, linalg.svdvals],
    ),
    Case(linalg.polar, spread(complexes(3, 2)), side=["right", "left"]),
    Case(linalg.qr, spread(floats(3, 2)), mode=["full", "r", "economic"]),
    Case(linalg.pinv, spread(floats(4, 3)), atol=[None, 3.5], return_rank=[True]),
    Case(linalg.pinvh, spread(floats(3, 3)), lower=[True, False]),
    Case(
        lambda a, b: (linalg.lstsq(a, b), linalg.lstsq(a, b[:, 0]), linalg.lstsq(a.T, b[0])),
        spread(floats(4, 2)),
        floats(4, 2),
        covers=[linalg.lstsq],
    ),
    Case(lambda a: (linalg.norm(a[0]), linalg.norm(a, 1)), floats(2, 3), covers=[linalg.norm]),
    Case(linalg.expm, complexes(2, 2)),
    Case(linalg.expm, floats(2, 2, 2).then(lambda a: a * [[[0.01]], [[5]]]), name="expm-scaled"),
    Case(
        lambda a, b: linalg.block_diag(a, 2, b, np.eye(2)),
        floats(2, 2, 3),
        floats(2),
        covers=[linalg.block_diag],
    ),
    Case(
        patterns, complexes(4), floats(3), covers=[linalg.toeplitz, linalg.hankel, linalg.circulant]
    ),
    Case(linalg.sqrtm, dominant(floats(2, 2, 2))),
    Case(linalg.sqrtm, dominant(complexes(2, 2)), name="sqrtm-complex"),
    Case(linalg.logm, dominant(floats(2, 2)), orders=1),
    Case(
        lambda a: (linalg.cosm(a), linalg.sinm(a)),
        floats(2, 2),
        covers=[linalg.cosm, linalg.sinm],
        orders=1,
    ),
    Case(
        linalg.solve_sylvester,
        dominant(complexes(3, 3)),
        dominant(complexes(2, 2)),
        complexes(3, 2),
    ),
    Case(linalg.solve_continuous_lyapunov, dominant(floats(2, 3, 3)), floats(3, 3)),
    Case(
        linalg.solve_discrete_lyapunov,
        complexes(2, 2).then(lambda a: a / 9),
        complexes(2, 2),
        method=[None, "bilinear"],
        orders=1,
    ),
    Case(
        linalg.solve_banded,
        (2, 1),
        floats(2, 4, 6).then(lambda ab: ab + [[0], [7], [0], [0]]),
        floats(6, 2),
    ),
    Case(linalg.solve_banded, (0, 3), complexes(4, 2), complexes(2), name="solve_banded-short"),
    Case(linalg.khatri_rao, floats(2, 3), floats(4, 3)),
    Case(narrow, dominant(floats(3, 3, dtype=np.float32)), name="float32", orders=1),
]

RICCATI = [linalg.solve_continuous_are, linalg.solve_discrete_are]


def riccati(a, b, root, r):
    return [solve(a, b, root @ root.T + np.eye(2), r) for solve in RICCATI]


def matrix_powers(root, t):
    a = root @ root.T + np.eye(2)
    return [linalg.fractional_matrix_power(a, power) for power in (t, 2)]


CASES += [
    Case(riccati, floats(2, 2), floats(2, 1), floats(2, 2), positive(), covers=RICCATI, slack=100),
    Case(matrix_powers, floats(2, 2), floats(), covers=[linalg.fractional_matrix_power], orders=1),
    Case(linalg.companion, positive(2, 4)),
]
