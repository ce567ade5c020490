"""NumPy functions, with funcgrad's derivatives, inside JAX, PyTorch and Numba.

Each library is imported when its function is first called.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from funcgrad.compiler.xla.devices import import_jax
from funcgrad.transforms.boundary.values import named_after, require_function

__all__ = ["to_jax", "to_numba", "to_torch"]


def to_jax(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a function of JAX arrays that works under JAX's `jit`, `grad`, `jvp` and `vmap`.

    `f` is traced as by `jit`, and becomes part of JAX's program. The derivatives are funcgrad's.

    Args:
        f: A function of arrays and floats, alone or in JAX's pytrees. Other arguments, such as
            Python integers and strings, reach it as they are.

    Examples:
        >>> import jax
        >>> square = fg.interop.to_jax(lambda x: np.sum(x * x))
        >>> jax.jit(jax.grad(square))(jax.numpy.arange(3.0))
        Array([0., 2., 4.], dtype=float32)
    """
    named = named_after(f, "to_jax")
    import_jax()
    from funcgrad.interop.in_jax import call

    return named(lambda *args, **kwargs: call(f, args, kwargs))


def to_torch(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f` as a function of tensors that works with `backward` and `torch.func`, to any order.

    `f` runs on the tensors' own memory, as under `grad`, so it may branch on values. For speed,
    pass `jit(f)`.

    Args:
        f: A function of arrays, alone or in tuples, lists and dicts. Arguments that are not
            tensors reach it as they are.

    Examples:
        >>> import torch
        >>> x = torch.arange(3.0, requires_grad=True)
        >>> fg.interop.to_torch(lambda x: np.sum(x * x))(x).backward()
        >>> x.grad
        tensor([0., 2., 4.])
    """
    named = named_after(f, "to_torch")
    from funcgrad.interop.in_torch import call

    return named(lambda *args, **kwargs: call(f, args, kwargs))


def to_numba(f: Callable[..., Any], *example_args: Any) -> Callable[..., Any]:
    """`f`, compiled now, as a function that `@numba.njit` code calls with no return to Python.

    Args:
        f: A function that `jit` accepts. It returns arrays and numbers, alone or in tuples.
        *example_args: Arrays and numbers, alone or in tuples, with the shapes and dtypes that
            every call will have.

    Examples:
        >>> import numba
        >>> gradient = fg.interop.to_numba(fg.grad(lambda x: np.sum(x * x)), np.zeros(2))
        >>> numba.njit(lambda x: x - 0.25 * gradient(x))(np.array([2.0, 4.0]))
        array([1., 2.])
    """
    require_function(f, "to_numba")
    from funcgrad.interop.in_numba import dispatcher

    return dispatcher(f, example_args)


__dir__ = __all__.copy
