"""Nanoseconds per element of the compiled elementary and special functions, beside `jax.jit`."""

import sys
import time

import jax
import jax.scipy.special
import numpy as np
import scipy.special

import funcgrad as fg

jax.config.update("jax_enable_x64", True)

NAMES = "exp log tanh sin cos erf power log1p expm1 arctan2 logaddexp expit gammaln digamma"
SIZE, REPEATS = 1 << 17, 60


def nanoseconds(call):
    def once():
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(REPEATS)) / SIZE * 1e9


def compare(name, dtype):
    function = getattr(np, name, None) or getattr(scipy.special, name)
    peer = jax.jit(getattr(jax.numpy, name, None) or getattr(jax.scipy.special, name))
    args = np.random.default_rng(0).uniform(0.05, 5, (function.nin, SIZE)).astype(dtype)
    ours, args, on_device = fg.jit(function), list(args), list(map(jax.device_put, args))
    tolerance = 20 * np.finfo(dtype).eps
    np.testing.assert_allclose(ours(*args), function(*args), rtol=tolerance, atol=tolerance)
    own = nanoseconds(lambda: ours(*args))
    other = nanoseconds(lambda: peer(*on_device).block_until_ready())
    return f"{own:10.2f}{other:8.2f}{other / own:7.1f}"


if __name__ == "__main__":
    print(
        f"{'':10}" + "".join(f"{kind:>10}{'JAX':>8}{'ratio':>7}" for kind in ("float32", "float64"))
    )
    for name in sys.argv[1:] or NAMES.split():
        print(f"{name:10}{compare(name, np.float32)}{compare(name, np.float64)}", flush=True)
