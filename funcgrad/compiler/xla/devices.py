"""Finds the device that `jit` was asked for, and tells traced code that XLA will compile it."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.errors import explain

_for_xla: ContextVar[bool] = ContextVar("for_xla", default=False)


class Device(NamedTuple):
    """One of XLA's devices, in a form that pickles."""

    platform: str
    id: int


@functools.cache
def jax_device(device: Device) -> Any:
    return next(each for each in import_jax().devices(device.platform) if each.id == device.id)


def import_jax() -> ModuleType:
    try:
        import jax
    except ImportError as error:
        fix = 'Install it with `pip install ".[xla]"`, and for a GPU also JAX\'s plugin for it.'
        raise ImportError(explain("needs JAX, which is not installed", fix)) from error
    return jax


def find_device(request: Any) -> Device | None:
    """What `jit`'s argument `device` names. None is funcgrad's own compiler."""
    if request is None or type(request) is Device:
        return request
    if isinstance(request, str) and request in ("cpu", "gpu"):
        return None if request == "cpu" else _first_gpu()
    if "jax" in sys.modules and isinstance(request, import_jax().Device):
        return Device(request.platform, request.id)
    problem = f"gives jit device={request!r}"
    raise ValueError(explain(problem, 'Give "cpu", "gpu", or one of jax.devices().'))


def _first_gpu() -> Device:
    try:
        found = import_jax().local_devices(backend="gpu")[0]
    except RuntimeError as error:
        fix = (
            "Install JAX's plugin for your GPU (`pip install \"jax[cuda13]\"` for NVIDIA's), or "
            "leave out `device` to run on the CPU."
        )
        raise RuntimeError(explain("asks jit for a GPU, but JAX finds none", fix)) from error
    return Device(found.platform, found.id)


def is_device_array(leaf: Any) -> bool:
    """Whether `leaf` is a JAX array with contents, of a dtype that NumPy has too."""
    kind: type = type(leaf)
    is_array = "jax" in sys.modules and _is_array_type(kind)
    return is_array and getattr(leaf.dtype, "kind", "O") in "biufc"


def from_device(leaf: Any) -> Any:
    """A JAX array as NumPy's, since JAX's own operators would round it. Anything else as it is."""
    return np.asarray(leaf)[()] if is_device_array(leaf) else leaf


@functools.cache
def _is_array_type(kind: type) -> bool:
    jax = import_jax()
    return issubclass(kind, jax.Array) and not issubclass(kind, jax.core.Tracer)


@contextlib.contextmanager
def tracing_for_xla(is_so: bool = True) -> Iterator[None]:
    """A function that is traced inside another becomes part of it, so this never switches off."""
    token = _for_xla.set(is_so or _for_xla.get())
    try:
        yield
    finally:
        _for_xla.reset(token)


def is_tracing_for_xla() -> bool:
    """Whether a library should keep whole an operation for which XLA has a kernel."""
    return _for_xla.get()
