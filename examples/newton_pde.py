"""Finds a soap film by Newton's method, with the sparse Jacobian of the minimal surface equation.

    python newton_pde.py --size 200

The equation is div(grad u / sqrt(1 + |grad u|^2)) = 0 on a square. On the edge u is Scherk's
surface, log(cos y / cos x), which solves it exactly, so the error is known. Only the residual is
written down: its nine-point pattern and its derivatives come from `sparse_jacobian`.
"""

import argparse
import time

import numpy as np
from scipy.sparse.linalg import spsolve

import funcgrad as fg
import funcgrad.numpy as fnp

HALF_WIDTH = 1.3


def flux(u, spacing):
    """Through the faces between the rows of `u`, for its inner columns."""
    across = np.diff(u[:, 1:-1], axis=0) / spacing
    central = (u[:, 2:] - u[:, :-2]) / (2 * spacing)
    along = (central[1:] + central[:-1]) / 2
    return across / np.sqrt(1 + across**2 + along**2)


def residual(inside, frame, spacing):
    """`frame` holds the heights on the edge, and `inside` the others, flattened."""
    u = fnp.array(frame)
    u[1:-1, 1:-1] = inside.reshape(len(u) - 2, -1)
    outflow = np.diff(flux(u, spacing), axis=0) + np.diff(flux(u.T, spacing), axis=0).T
    return outflow.ravel() / spacing


def newton(f, x, *args, tolerance=1e-9, most_steps=50):
    """Solves f(x, *args) = 0, halving each step until it makes the residual smaller."""
    compiled, jacobian = fg.jit(f), fg.sparse_jacobian(f)
    for number in range(most_steps):
        r = compiled(x, *args)
        if np.abs(r).max() < tolerance:
            return x
        start = time.perf_counter()
        matrix = jacobian(x, *args)
        seconds = time.perf_counter() - start
        print(
            f"step {number}: residual {np.abs(r).max():.1e}, "
            f"{matrix.nnz:,} nonzeros in {1e3 * seconds:.1f} ms"
        )
        step = spsolve(matrix, r)
        while np.linalg.norm(compiled(x - step, *args)) > np.linalg.norm(r):
            step /= 2
        x = x - step
    raise RuntimeError(f"Newton's method has not converged after {most_steps} steps")


def solve(size):
    """The largest error on a grid with `size` unknowns along each side."""
    line, spacing = np.linspace(-HALF_WIDTH, HALF_WIDTH, size + 2, retstep=True)
    exact = np.log(np.cos(line) / np.cos(line[:, None]))
    # The first guess is a saddle with the right heights at the sides' middles.
    saddle = (line[:, None] ** 2 - line**2) * -np.log(np.cos(HALF_WIDTH)) / HALF_WIDTH**2
    heights = newton(residual, saddle[1:-1, 1:-1].ravel(), exact, spacing)
    return np.abs(heights - exact[1:-1, 1:-1].ravel()).max()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=100, help="unknowns along each side")
    print(f"largest error against Scherk's surface: {solve(parser.parse_args().size):.1e}")
