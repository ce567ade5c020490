"""Composable `grad`, `jacobian`, `vmap` and `jit` for NumPy code."""

import importlib
from typing import Any

from funcgrad import errors, numpy, tree
from funcgrad.transforms.batching import vmap
from funcgrad.transforms.gradients import grad, value_and_grad, vjp
from funcgrad.transforms.jacobians import hessian, jacfwd, jacobian, jacrev
from funcgrad.transforms.jit.jitted import jit, make_ir
from funcgrad.transforms.modes import (
    enable_grad,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
    stop_gradient,
)
from funcgrad.transforms.tangents import hvp, jvp, linearize

__version__ = "0.1.0"

__all__ = [
    "enable_grad",
    "errors",
    "grad",
    "hessian",
    "hvp",
    "is_grad_enabled",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "linearize",
    "make_ir",
    "nn",
    "no_grad",
    "numpy",
    "random",
    "scipy",
    "set_grad_enabled",
    "stop_gradient",
    "tree",
    "value_and_grad",
    "vjp",
    "vmap",
]


_LAZY = {
    "cond": "transforms.control", "switch": "transforms.control", "scan": "transforms.control",
    "while_loop": "transforms.control", "fori_loop": "transforms.control",
    "custom_jvp": "transforms.custom", "custom_vjp": "transforms.custom",
    "checkpoint": "transforms.checkpointing", "implicit": "transforms.implicit_function",
    "callback": "transforms.callbacks", "debug_print": "transforms.callbacks",
    "sparse_jacobian": "transforms.sparse", "sparse_hessian": "transforms.sparse",
    "parallel_map": "transforms.parallel",
    "make_graph": "inspection", "name": "inspection", "gradcheck": "inspection",
    "find_nan": "inspection",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    """These load on first use, which keeps `import funcgrad` quick."""
    if name in ("nn", "random", "scipy"):
        return importlib.import_module(f"funcgrad.{name}")
    if name in _LAZY:
        globals()[name] = getattr(importlib.import_module(f"funcgrad.{_LAZY[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module 'funcgrad' has no attribute {name!r}")
