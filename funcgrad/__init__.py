"""Composable `grad`, `jacobian`, `vmap` and `jit` for NumPy code."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from funcgrad import errors, interop, nn, numpy, random, scipy, tree
    from funcgrad.inspection import find_nan, gradcheck, make_graph, name
    from funcgrad.transforms.callbacks import callback, debug_print
    from funcgrad.transforms.checkpointing import checkpoint
    from funcgrad.transforms.control import cond, fori_loop, scan, switch, while_loop
    from funcgrad.transforms.custom import custom_jvp, custom_vjp
    from funcgrad.transforms.derivatives.grad import grad, value_and_grad, vjp
    from funcgrad.transforms.derivatives.jacobians import (
        hessian,
        jacfwd,
        jacobian,
        jacrev,
        value_and_jacobian,
    )
    from funcgrad.transforms.derivatives.jvp import hvp, jvp, linearize
    from funcgrad.transforms.grad_mode import (
        enable_grad,
        is_grad_enabled,
        no_grad,
        set_grad_enabled,
        stop_gradient,
    )
    from funcgrad.transforms.implicit_function import implicit
    from funcgrad.transforms.jit.jitted import jit, make_ir
    from funcgrad.transforms.parallel import parallel_map
    from funcgrad.transforms.sparse import sparse_hessian, sparse_jacobian
    from funcgrad.transforms.traceable.entry import traceable
    from funcgrad.transforms.vmap import vmap

__version__ = "0.1.0"

__all__ = [
    "callback", "checkpoint", "cond", "custom_jvp", "custom_vjp", "debug_print", "enable_grad",
    "errors", "find_nan", "fori_loop", "grad", "gradcheck", "hessian", "hvp", "implicit",
    "interop",
    "is_grad_enabled", "jacfwd", "jacobian", "jacrev", "jit", "jvp", "linearize", "make_graph",
    "make_ir", "name", "nn", "no_grad", "numpy", "parallel_map", "random", "scan", "scipy",
    "set_grad_enabled", "sparse_hessian", "sparse_jacobian", "stop_gradient", "switch", "traceable",
    "tree",
    "value_and_grad", "value_and_jacobian", "vjp", "vmap", "while_loop",
]  # fmt: skip

_HOMES = {
    "inspection": "find_nan gradcheck make_graph name",
    "transforms.traceable.entry": "traceable",
    "transforms.vmap": "vmap",
    "transforms.callbacks": "callback debug_print",
    "transforms.checkpointing": "checkpoint",
    "transforms.control": "cond fori_loop scan switch while_loop",
    "transforms.custom": "custom_jvp custom_vjp",
    "transforms.derivatives.grad": "grad value_and_grad vjp",
    "transforms.implicit_function": "implicit",
    "transforms.derivatives.jacobians": "hessian jacfwd jacobian jacrev value_and_jacobian",
    "transforms.jit.jitted": "jit make_ir",
    "transforms.grad_mode": "enable_grad is_grad_enabled no_grad set_grad_enabled stop_gradient",
    "transforms.parallel": "parallel_map",
    "transforms.sparse": "sparse_hessian sparse_jacobian",
    "transforms.derivatives.jvp": "hvp jvp linearize",
}


def _load(attribute: str) -> Any:
    """Each name loads its part of the library on first use."""
    if attribute not in __all__:
        raise AttributeError(f"module 'funcgrad' has no attribute {attribute!r}")
    for home, names in _HOMES.items():
        if attribute in names.split():
            globals()[attribute] = getattr(importlib.import_module(f"funcgrad.{home}"), attribute)
            return globals()[attribute]
    return importlib.import_module(f"funcgrad.{attribute}")


if not TYPE_CHECKING:  # A checker that saw it would accept any name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
