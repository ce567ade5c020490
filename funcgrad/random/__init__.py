"""Random numbers as pure functions of a key, the same to the bit with and without jit and vmap."""

from funcgrad.random.continuous import normal, uniform
from funcgrad.random.discrete import bernoulli, categorical, permutation, randint
from funcgrad.random.keys import fold_in, key, split

__all__ = [
    "bernoulli",
    "categorical",
    "fold_in",
    "key",
    "normal",
    "permutation",
    "randint",
    "split",
    "uniform",
]


__dir__ = __all__.copy
