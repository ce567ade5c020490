"""`scipy.sparse` and its solvers. On plain input all of these run SciPy's own code."""

import numpy as np
import scipy.sparse.linalg

import funcgrad.numpy as fnp
from funcgrad.scipy import sparse
from funcgrad.scipy.sparse import linalg
from funcgrad.scipy.sparse.linalg._direct import _ScipysSuperLU
from tests.harness import Case, complexes, floats, positive

ROWS, COLUMNS = np.array([[0, 2, 1, 2, 0, 3, 2], [1, 0, 2, 3, 1, 3, 2]], np.int32)
"""The first and the fifth entry share a place."""
FIXED = sparse.csr_array(np.array([[4.0, 1, 0, 0], [0, 5, 0, 2], [1, 0, 6, 0], [0, 0, 1, 3]]))
FIXED_FACTORS = _ScipysSuperLU(scipy.sparse.linalg.splu(FIXED.tocsc()))


def matrix(entries, cls=sparse.csr_array):
    return cls((entries, (ROWS, COLUMNS)), shape=(4, 4))


def flat(*results):
    """One vector, so that a row has few results to compile."""
    parts = [x.toarray() if sparse.issparse(x) else fnp.asarray(x) for x in results]
    return fnp.concatenate([fnp.ravel(part) for part in parts])


def products(entries, x):
    by_rows, by_columns = matrix(entries), matrix(entries, sparse.csc_matrix)
    return flat(by_rows @ x, by_columns * x[:, 0], x.T @ by_rows[:, 1:], FIXED @ x[:, 1])


def arithmetic(entries, scale):
    A, B = matrix(entries), matrix(entries, sparse.coo_matrix)
    return flat(
        A @ A.T - scale * FIXED, (B * FIXED).multiply(A) / scale, B.sum(1), A.power(2).max(0)
    )


def stacked(entries, line):
    A, D = matrix(entries), sparse.diags([line, 2.0], [0, -1], (4, 4))
    return flat(
        sparse.bmat([[A, None], [FIXED, D]]),
        sparse.block_array([[None, A[:1]], [line[:, None], None]], format="csc"),
        sparse.vstack([sparse.hstack([sparse.tril(A), sparse.triu(A, 1)]), sparse.eye(1, 8)]),
        sparse.block_diag([sparse.diags_array(line, offsets=1), sparse.spdiags(line, 1, 4, 4)]),
    )


def kronecker(entries, block):
    return flat(sparse.kron(matrix(entries), block), sparse.kronsum(block, FIXED[:2, :2], "csr"))


def filled(block, line):
    K = sparse.lil_matrix((4, 4))
    for ends in ([0, 1], [1, 3]):
        K[np.ix_(ends, ends)] += block
    K[2, 2], K[0, :] = line[0], 0
    K.setdiag(line[:3], 1)
    return flat(K.tocsr())


def system(entries):
    return (FIXED + matrix(entries) / 4).tocsc()


def hermitian(entries):
    A = system(entries)
    return A + A.conj().T


def direct(entries, b):
    A = system(entries)
    return flat(
        linalg.spsolve(A.tocsr(), b),
        linalg.splu(A).solve(b[:, 0], "H"),
        linalg.factorized(A)(b[:, 1]),
        linalg.spsolve_triangular(sparse.tril(A, format="csr"), b[:, 0]),
    )


def constant_matrix(b):
    ours = linalg.splu(FIXED.tocsc()).solve(b)
    return flat(linalg.spsolve(FIXED, b), ours, FIXED_FACTORS.solve(b, "T"))


def preconditioned(entries, b):
    A = system(entries)
    M = linalg.LinearOperator(A.shape, linalg.spilu(A).solve, dtype=A.dtype)
    return linalg.gmres(A, b, rtol=1e-13, M=M)


def matrix_free(line, b):
    A = linalg.LinearOperator((4, 4), lambda x: (4 + line) * x + np.roll(x, 1))
    return linalg.bicgstab(A, b, x0=b, rtol=1e-13)


def conjugate_gradients(entries, b):
    A = hermitian(entries)
    return linalg.cg(A, b, rtol=1e-13, M=sparse.diags_array(1 / A.diagonal().real))


def other_methods(entries, b):
    return [solver(system(entries), b, rtol=1e-13)[0] for solver in OTHER_METHODS]


def modes(line, coupling, weights=None, operator=False, **options):
    """Products of components, which do not depend on a vector's sign or phase."""
    A = sparse.diags(
        [line + 3 * np.arange(6), coupling, np.conj(coupling)], [0, 1, -1], format="csr"
    )
    A = linalg.LinearOperator(A.shape, A.dot, dtype=A.dtype) if operator else A
    M = None if weights is None else sparse.diags(weights, format="csr")
    values, vectors = linalg.eigsh(A, 2, M, **options)
    order = np.argsort(values)
    return values[order], (vectors * np.conj(vectors[1]))[:, order]


def spectrum(line):
    A = sparse.diags([line * [1, -3, 9, -27, 81, 243], 0.1, 0.1], [0, 1, -1], (6, 6), "csc")
    options = [{"which": "LM"}, {"which": "SM"}, {"which": "SA"}, {"sigma": 0.0}]
    return flat(*[linalg.eigsh(A, 3, return_eigenvectors=False, **each) for each in options])


OTHER_METHODS = [linalg.cgs, linalg.gcrotmk, linalg.lgmres, linalg.tfqmr]
STACKING = """bmat block_array block_diag diags diags_array hstack spdiags tril triu vstack"""
DIRECT = [linalg.spsolve, linalg.splu, linalg.factorized, linalg.spsolve_triangular]
ITERATED = {"slack": 100}

CASES = [
    Case(products, floats(7), floats(4, 19)),
    Case(products, complexes(7), complexes(4, 2), name="complex_products", orders=1),
    Case(products, *[floats(*n, dtype=np.float32) for n in ((7,), (4, 3))], name="f32", orders=1),
    Case(arithmetic, positive(7), positive()),
    Case(stacked, floats(7), floats(4), covers=[getattr(sparse, x) for x in STACKING.split()]),
    Case(kronecker, floats(7), floats(2, 2), covers=[sparse.kron, sparse.kronsum]),
    Case(lambda x: sparse.find(matrix(x)), floats(7), covers=[sparse.find], static=False),
    Case(filled, floats(2, 2), floats(4)),
    Case(direct, floats(7), floats(4, 2), covers=DIRECT),
    Case(direct, complexes(7), complexes(4, 2), name="complex_direct", orders=1),
    Case(constant_matrix, floats(4)),
    Case(
        preconditioned, complexes(7), complexes(4), covers=[linalg.gmres, linalg.spilu], **ITERATED
    ),
    Case(matrix_free, positive(4), floats(4), covers=[linalg.bicgstab], **ITERATED),
    Case(conjugate_gradients, complexes(7), floats(4), covers=[linalg.cg], **ITERATED),
    Case(
        lambda entries, b, shift: linalg.minres(hermitian(entries), b, rtol=1e-13, shift=shift),
        floats(7),
        floats(4),
        floats(),
        covers=[linalg.minres],
        orders=1,
        **ITERATED,
    ),
    Case(other_methods, floats(7), floats(4), covers=OTHER_METHODS, orders=1, **ITERATED),
    Case(
        modes, positive(6), positive(5), positive(6), covers=[linalg.eigsh], sigma=[0.0], **ITERATED
    ),
    Case(modes, positive(6), complexes(5), name="complex_modes", orders=1, **ITERATED),
    Case(modes, positive(6), positive(5), name="free_modes", operator=[True], orders=1, **ITERATED),
    Case(spectrum, floats(6, low=0.9, high=1.1), **ITERATED),
]
