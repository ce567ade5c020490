"""The dtypes, axis lengths and arrays that generated programs work on."""

import numpy as np

DTYPES = {
    "b1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
    "u8": np.uint8, "u16": np.uint16, "u32": np.uint32, "u64": np.uint64,
    "f32": np.float32, "f64": np.float64,
}  # fmt: skip
NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}

LENGTHS = (1, 2, 2, 3, 3, 4, 5, 5, 7, 7, 8, 16, 17, 17, 33, 33, 100)
"""On both sides of the lengths at which the compiler unrolls, vectorises and leaves a remainder."""

LONG_LENGTHS = (64, 100, 130, 257, 300, 1000, 20_480, 40_001)
"""Enough for threads, packing, tiling and several panels of a matrix product."""


def sample(seed, shape, dtype):
    """Floats are the same in either precision, so that a program can be run again in the higher."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        values = rng.uniform(-2, 2, shape).astype(np.float32)
    elif dtype.kind == "b":
        values = rng.random(shape) < 0.5
    elif seed % 4:
        values = rng.integers(0 if dtype.kind == "u" else -9, 10, shape)
    else:
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return np.asarray(values).astype(dtype)[()]


def is_float(x):
    return x.dtype.kind == "f"
