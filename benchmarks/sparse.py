"""Sparse Jacobians: their cost at a million unknowns, and beside JAX's and SciPy's.

    python sparse.py                # everything
    python sparse.py stencil        # one of: stencil, dense, bundle

Each answer is checked against the closed form or the peer's. A time is the best of several calls.
"""

import math
import sys
import time

import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.optimize._numdiff import approx_derivative, group_columns

import funcgrad as fg


def timed(f, *args, **kwargs):
    start = time.perf_counter()
    result = f(*args, **kwargs)
    return time.perf_counter() - start, result


def best(f, *args, repeats=15):
    return min(timed(f, *args)[0] for _ in range(repeats))


def show(label, seconds, remark=""):
    print(f"  {label:46}{1e3 * seconds:11.2f} ms  {remark}")


def bratu(u, xp=np):
    """The five-point Laplacian of `u`, which is 0 beyond the edge, plus a source term."""
    v = xp.pad(u, 1)
    return v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:] - 4 * u + 0.1 * xp.exp(u)


def grid(unknowns):
    side = round(math.sqrt(unknowns))
    return np.random.default_rng(0).uniform(-1, 1, (side, side))


def check_bratu(jacobian, u):
    line = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=u.shape)
    expected = scipy.sparse.kronsum(line, line) + scipy.sparse.diags_array(0.1 * np.exp(u).ravel())
    assert jacobian.nnz == 5 * u.size - 4 * len(u)
    assert abs(jacobian - expected).max() < 1e-13


def first_call(u):
    seconds, jacobian = timed(fg.sparse_jacobian(bratu), u)
    check_bratu(jacobian, u)
    return seconds


def stencil():
    print("Five-point stencil, 1,000,000 unknowns")
    first_call(grid(100))  # Loads the compiler.
    u, sparse = grid(1e6), fg.sparse_jacobian(bratu)
    small, large = (min(first_call(x) for _ in range(3)) for x in (grid(1e5), u))
    show("first Jacobian at 100,000", small)
    show("first Jacobian", large, f"{large / small:.1f} times that (goal: at most 12)")
    sparse(-u)
    check_bratu(jacobian := sparse(u), u)
    evaluation, write = best(fg.jit(bratu), u, repeats=50), best(jacobian.copy)
    later = best(sparse, u)
    show("compiled f", evaluation)
    show("writing the nonzeros (a copy of the result)", write)
    evaluations = (later - write) / evaluation
    show("later Jacobian", later, f"the writing and {evaluations:.1f} of f (goal: at most 15)")


def dense():
    import jax

    jax.config.update("jax_enable_x64", True)
    print("Five-point stencil, 4,096 unknowns")
    u, sparse = grid(4096), fg.sparse_jacobian(bratu)
    jacfwd, placed = jax.jit(jax.jacfwd(lambda u: bratu(u, jax.numpy))), jax.device_put(u)
    assert_allclose(sparse(u).toarray(), jacfwd(placed).reshape(u.size, u.size), atol=1e-13)
    ours = best(sparse, u, repeats=200)
    theirs = best(lambda: jacfwd(placed).block_until_ready(), repeats=5)
    show("sparse_jacobian", ours)
    show("JAX, jit(jacfwd)", theirs, f"{theirs / ours:.0f} times ours (goal: at least 50)")


CAMERAS, POINTS, VIEWS = 50, 8000, 4


def reprojection(x, seen_by, point_of, observed):
    """A camera is a rotation vector, a translation, a focal length and two distortions."""
    cameras = x[: 9 * CAMERAS].reshape(-1, 9)[seen_by]
    points = x[9 * CAMERAS :].reshape(-1, 3)[point_of]
    angle = np.linalg.norm(cameras[:, :3], axis=1, keepdims=True)
    axis = cameras[:, :3] / angle
    along = np.sum(points * axis, axis=1, keepdims=True) * (1 - np.cos(angle))
    turned = points * np.cos(angle) + np.cross(axis, points) * np.sin(angle) + along * axis
    moved = turned + cameras[:, 3:6]
    flat = -moved[:, :2] / moved[:, 2:]
    radius = np.sum(flat**2, axis=1, keepdims=True)
    scale = cameras[:, 6:7] * (1 + radius * (cameras[:, 7:8] + radius * cameras[:, 8:]))
    return (flat * scale - observed).ravel()


def scene():
    """A start near the truth, and the arguments of `reprojection`."""
    rng = np.random.default_rng(0)
    centre = [0, 0, 0, 0, 0, -10, 5, 0, 0]
    cameras = rng.normal(centre, [0.3] * 6 + [0.1, 0.01, 0.01], (CAMERAS, 9))
    truth = np.concatenate([cameras.ravel(), rng.normal(size=3 * POINTS)])
    seen_by = np.argsort(rng.random((POINTS, CAMERAS)))[:, :VIEWS].ravel()
    point_of = np.repeat(np.arange(POINTS), VIEWS)
    observed = reprojection(truth, seen_by, point_of, 0).reshape(-1, 2)
    observed += rng.normal(0, 1e-3, observed.shape)
    return truth + rng.normal(0, 0.01, truth.shape), (seen_by, point_of, observed)


def pattern_by_hand(seen_by, point_of):
    own = 9 * seen_by[:, None] + np.arange(9), 9 * CAMERAS + 3 * point_of[:, None] + np.arange(3)
    columns = np.repeat(np.hstack(own), 2, axis=0).ravel()
    rows = np.arange(len(columns)) // 12
    return scipy.sparse.csr_array((np.ones(len(columns)), (rows, columns)))


def bundle():
    x, args = scene()
    print(f"Bundle adjustment, {x.size:,} unknowns and {args[2].size:,} residuals")
    pattern, sparse = pattern_by_hand(*args[:2]), fg.sparse_jacobian(reprojection)
    sparsity = pattern, group_columns(pattern)

    def differences():
        """What `least_squares` calls when it is given `jac_sparsity`."""
        return approx_derivative(reprojection, x, "2-point", sparsity=sparsity, args=args)

    first, jacobian = timed(sparse, x, *args)
    assert jacobian.nnz == pattern.nnz and abs(jacobian - differences()).max() < 1e-5
    ours, theirs = best(sparse, x, *args), best(differences, repeats=5)
    show("sparse_jacobian, first", first)
    show("sparse_jacobian", ours)
    show("SciPy's differences, told the pattern", theirs, f"{theirs / ours:.1f} times ours")
    options = {"args": args, "x_scale": "jac", "max_nfev": 5, "tr_options": {"maxiter": 50}}
    compiled = fg.jit(reprojection)
    compiled(x, *args)
    ours, fit = timed(least_squares, compiled, x, sparse, **options)
    theirs, peer = timed(least_squares, reprojection, x, jac_sparsity=pattern, **options)
    assert_allclose(fit.cost, peer.cost, rtol=1e-2)
    show("least_squares, 4 steps, with funcgrad", ours, f"cost {fit.cost:.5f}")
    remark = f"cost {peer.cost:.5f}, {theirs / ours:.1f} times ours"
    show("least_squares, 4 steps, with differences", theirs, remark)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stencil, bundle, dense)}
    for name in sys.argv[1:] or parts:
        parts[name]()
