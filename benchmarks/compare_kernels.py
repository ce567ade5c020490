"""The gradients of `loop_kernels.py`, as written, beside the same kernels rewritten for JAX.

    python benchmarks/compare_kernels.py [NAME ...]

Each gradient is checked against JAX's. A ratio above 1 favours funcgrad.
"""

import statistics
import sys
import time

import jax
import loop_kernels
import loop_kernels_jax
import numpy as np

import funcgrad as fg

jax.config.update("jax_enable_x64", True)


def seconds(f, args):
    start = time.perf_counter()
    np.asarray(f(*args))
    return time.perf_counter() - start


def main():
    fg.jit(fg.traceable(lambda x: x + 1))(1.0), jax.jit(lambda x: x + 1)(1.0)
    print(f"{'':20}{'funcgrad, us':>13}{'JAX, us':>10}{'ratio':>8}{'first call, s':>15}{'JAX':>6}")
    ratios, firsts = [], []
    for program in loop_kernels.PROGRAMS:
        if sys.argv[1:] and program.__name__ not in sys.argv[1:]:
            continue
        f, args = program(np.random.default_rng(0))
        ours = fg.jit(fg.grad(fg.traceable(f))), args
        rewritten = getattr(loop_kernels_jax, program.__name__)
        theirs = jax.jit(jax.grad(rewritten)), jax.device_put(args)
        first = seconds(*ours), seconds(*theirs)
        expected = np.asarray(theirs[0](*theirs[1]))
        np.testing.assert_allclose(ours[0](*args), expected, atol=1e-9 * abs(expected).max())
        rounds = [(seconds(*ours), seconds(*theirs)) for _ in range(7)]
        mine, other = map(min, zip(*rounds, strict=True))
        ratios.append(other / mine)
        firsts.append(first[0])
        figures = f"{mine * 1e6:13.0f}{other * 1e6:10.0f}{ratios[-1]:8.1f}"
        print(f"{program.__name__:20}{figures}{first[0]:15.2f}{first[1]:6.2f}", flush=True)
    print(f"gradients {statistics.geometric_mean(ratios):.1f} slowest-first-call {max(firsts):.2f}")


if __name__ == "__main__":
    main()
