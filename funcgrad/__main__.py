"""`python -m funcgrad`: compiles the gradient of plain Python loops, and relaxes 13 atoms."""

from __future__ import annotations

import math
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize

import funcgrad as fg

ATOMS = 13
PUBLISHED_MINIMUM = -44.326801
"""The icosahedron, in units of the pair potential's depth."""

STARTS = 40
FIRST, SECOND = np.triu_indices(ATOMS, 1)


def sway(springs: np.ndarray) -> float:
    """How much the top of a shaken tower moves. Stops catch a storey that leans too far."""
    storeys = len(springs)
    x, v = np.zeros(storeys + 1), np.zeros(storeys + 2)
    total = 0.0
    for step in range(2000):
        x[0] = 0.5 * math.sin(step / 150)
        for i in range(1, storeys + 1):
            lean = x[i] - x[i - 1]
            force = springs[i - 1] * lean
            if abs(lean) > 0.1:
                force += 50 * lean * (abs(lean) - 0.1) ** 2
            v[i - 1] += 0.01 * force
            v[i] -= 0.01 * (force + 0.1 * v[i])
        x[1:] += 0.01 * v[1:-1]
        total += x[-1] ** 2 / 2000
    return total


def energy(x: np.ndarray) -> Any:
    """The Lennard-Jones energy of atoms whose coordinates are listed in `x`."""
    positions = x.reshape(ATOMS, 3)
    squared = np.sum((positions[FIRST] - positions[SECOND]) ** 2, axis=1)
    attraction = 1 / (squared * squared * squared)
    return 4 * np.sum(attraction * attraction - attraction)


def random_cluster(generator: np.random.Generator) -> np.ndarray:
    """A loose heap: the first atoms to fall, not too close together, in a small ball."""
    atoms = np.zeros((1, 3))
    while len(atoms) < ATOMS:
        place = generator.uniform(-1.3, 1.3, 3)
        if np.linalg.norm(place) < 1.3 and np.linalg.norm(atoms - place, axis=1).min() > 0.7:
            atoms = np.vstack([atoms, place])
    return atoms.ravel()


def relaxed(objective: Callable[..., Any], start: np.ndarray) -> Any:
    options = {"ftol": 1e-15, "gtol": 1e-9}
    return minimize(objective, start, jac=True, method="L-BFGS-B", options=options)


def microseconds(function: Callable[..., Any], x: np.ndarray, repeat: int = 500) -> float:
    return min(timeit.repeat(lambda: function(x), number=1, repeat=repeat)) * 1e6


def show_tower() -> bool:
    springs = np.linspace(30, 10, 10)
    value, gradient = fg.jit(fg.traceable(sway)), fg.jit(fg.grad(fg.traceable(sway)))
    fg.jit(np.sin)(1.0)  # Loads Numba and LLVM.
    first_call = microseconds(gradient, springs, 1) / 1e6
    steps = 1e-5 * np.eye(len(springs))
    differences = np.array([sway(springs + h) - sway(springs - h) for h in steps]) / 2e-5
    error = np.abs(gradient(springs) - differences).max() / np.abs(differences).max()
    print("A shaken tower in plain Python: two loops and a branch, with NumPy and math")
    print(f"  sway in Python   {sway(springs):.12f}")
    print(f"  sway compiled    {value(springs):.12f}")
    print(f"  jit(grad(traceable(sway))) is within {error:.0e} of finite differences")
    python = microseconds(sway, springs, 3)
    print(f"\n  value in Python    {python:8.0f} us")
    for name, compiled in (("value", value), ("gradient", gradient)):
        taken = microseconds(compiled, springs, 100)
        print(f"  {name + ' compiled':18} {taken:8.0f} us  ({python / taken:.0f} times as fast)")
    print(f"  compiling the gradient took {first_call:.1f} s\n")
    return error < 1e-6 and math.isclose(value(springs), sway(springs), rel_tol=1e-10)


def show_cluster() -> bool:
    generator = np.random.default_rng(0)
    starts = [random_cluster(generator) for _ in range(STARTS)]
    plain = fg.value_and_grad(energy)
    compiled = fg.jit(plain)
    began = time.perf_counter()
    compiled(starts[0])
    first_call = time.perf_counter() - began

    results = [relaxed(compiled, start) for start in starts]
    best = min(results, key=lambda result: result.fun)
    hits = sum(result.fun < best.fun + 1e-6 for result in results)
    print(f"A Lennard-Jones cluster of {ATOMS} atoms, relaxed by SciPy with jit(value_and_grad)")
    print(f"  lowest energy found  {best.fun:.6f}  (reached from {hits} of {STARTS} random starts)")
    print(f"  published minimum    {PUBLISHED_MINIMUM:.6f}")

    curvatures = np.linalg.eigvalsh(fg.hessian(energy)(best.x))
    zero_modes = np.count_nonzero(np.abs(curvatures) < 1e-6 * curvatures[-1])
    print(f"\nThe Hessian has {zero_modes} zero modes (three translations and three rotations)")
    print("  lowest eigenvalues  ", "  ".join(f"{value:.2g}" for value in curvatures[:8]))

    report = fg.gradcheck(energy, (starts[0],), order=2, raise_exception=False)
    print("\n" + str(report).replace("\n", "\n  "))

    slow, quick = microseconds(plain, best.x), microseconds(compiled, best.x)
    print("\nTime for one energy and gradient")
    print(f"  without jit  {slow:6.1f} us")
    print(f"  with jit     {quick:6.1f} us  ({slow / quick:.0f} times as fast;", end=" ")
    print(f"the first call took {first_call:.1f} s)")
    return bool(report and zero_modes == 6 and abs(best.fun - PUBLISHED_MINIMUM) < 1e-6)


def main() -> int:
    return 0 if all([show_tower(), show_cluster()]) else 1


if __name__ == "__main__":
    sys.exit(main())
