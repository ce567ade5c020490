"""Finds the stiffest beam that a given amount of material can make.

    python examples/topology.py --columns 180 --rows 60

Each square of the mesh has a density, and the beam's compliance is the work that the load does on
it. `Beam` is plain NumPy and SciPy: it smooths the densities, assembles a sparse matrix and solves.
Its gradient comes from `traceable`, and costs one more solve with the same factors.
"""

import argparse
import itertools

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from tqdm import trange

import funcgrad as fg

CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
POISSON_RATIO, VOID, PENALTY = 0.3, 1e-9, 3


def element_stiffness(nu=POISSON_RATIO):
    """Of a bilinear square in plane stress, by Gauss's rule with four points."""
    elasticity = np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)
    total = np.zeros((8, 8))
    for point in CORNERS / np.sqrt(3):
        along_x, along_y = (CORNERS * (1 + CORNERS * point)[:, ::-1] / 4).T
        strain = np.zeros((3, 8))
        strain[0, ::2] = strain[2, 1::2] = along_x
        strain[1, 1::2] = strain[2, ::2] = along_y
        total += strain.T @ elasticity @ strain
    return total


def smoothing(columns, rows, radius):
    """The matrix that averages over a cone around each square, which keeps struts from thinning."""
    steps = range(-int(radius), int(radius) + 1)
    weights = sum(
        (radius - np.hypot(i, j))
        * sparse.kron(sparse.eye(columns, k=i), sparse.eye(rows, k=j), "csr")
        for i, j in itertools.product(steps, steps)
        if np.hypot(i, j) < radius
    )
    return (sparse.diags(1 / (weights @ np.ones(columns * rows))) @ weights).tocsr()


class Beam:
    """The right half of a beam that rests on its ends and is pressed down at its top middle."""

    def __init__(self, columns, rows):
        nodes = np.arange((columns + 1) * (rows + 1)).reshape(columns + 1, rows + 1)
        corners = np.stack([nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]], -1)
        unknowns = (2 * corners[..., None] + [0, 1]).reshape(-1, 8)
        self.places = np.repeat(unknowns, 8, axis=1).ravel(), np.tile(unknowns, 8).ravel()
        self.load = np.zeros(2 * nodes.size)
        self.load[2 * nodes[0, -1] + 1] = -1
        held = np.append(2 * nodes[0], 2 * nodes[-1, 0] + 1)
        self.free = np.setdiff1d(np.arange(self.load.size), held)
        self.element = element_stiffness()
        self.smooth = smoothing(columns, rows, max(1.5, rows / 20))

    def stiffness(self, design):
        # The power makes half a density worth less than half the stiffness, so grey does not pay.
        moduli = VOID + (1 - VOID) * (self.smooth @ design) ** PENALTY
        entries = np.outer(moduli, self.element).ravel()
        whole = sparse.coo_matrix((entries, self.places), shape=(self.load.size,) * 2).tocsc()
        return whole[self.free, :][:, self.free]

    def compliance(self, design):
        load = self.load[self.free]
        return load @ spsolve(self.stiffness(design), load)


def improved(design, gradient, volumes, fraction, move=0.2):
    """Grows each density by how much it stiffens per unit of volume, keeping the total volume."""
    wanted = design * np.sqrt(np.maximum(-gradient, 0) / volumes)
    lowest, highest = np.maximum(design - move, 0), np.minimum(design + move, 1)
    low, high = 1e-12, 1e12
    while high > (1 + 1e-6) * low:
        middle = np.sqrt(low * high)
        candidate = np.clip(middle * wanted, lowest, highest)
        low, high = (low, middle) if volumes @ candidate > fraction else (middle, high)
    return candidate


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--columns", type=int, default=180)
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--fraction", type=float, default=0.4, help="of the space that is filled")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--plot", default="topology.png")
    options = parser.parse_args(arguments)
    if min(options.columns, options.rows) < 2 or options.steps < 1 or not 0 < options.fraction <= 1:
        parser.error("give at least 2 columns, 2 rows and 1 step, and a fraction in (0, 1]")

    beam = Beam(options.columns, options.rows)
    objective = fg.jit(fg.value_and_grad(fg.traceable(beam.compliance)))
    design, history = np.full(options.columns * options.rows, options.fraction), []
    volumes = beam.smooth.T @ np.full(design.size, 1 / design.size)
    for _ in (bar := trange(options.steps, unit="step")):
        compliance, gradient = objective(design)
        design = improved(design, gradient, volumes, options.fraction)
        history.append(compliance)
        bar.set_postfix(compliance=f"{compliance:.1f}")
    print(f"compliance {history[0]:.1f} at first, {history[-1]:.1f} at last")

    half = (beam.smooth @ design).reshape(options.columns, options.rows).T
    figure, (top, bottom) = plt.subplots(2, figsize=(9, 4.5), layout="constrained")
    top.imshow(np.hstack([half[:, ::-1], half]), cmap="gray_r", vmin=0, vmax=1, origin="lower")
    top.axis("off")
    bottom.semilogy(history)
    bottom.set(xlabel="step", ylabel="compliance")
    figure.savefig(options.plot)
    print(f"plotted in {options.plot}")


if __name__ == "__main__":
    main()
