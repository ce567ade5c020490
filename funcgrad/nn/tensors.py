"""Other libraries' arrays, which people give as weights."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def is_foreign_weight(value: Any) -> bool:
    """Whether it is an array of floats from PyTorch, JAX or the like."""
    if not hasattr(type(value), "__dlpack__") or isinstance(value, np.ndarray):
        return False
    return any(word in str(getattr(value, "dtype", "")) for word in ("float", "complex"))


def is_tensor_weight(value: Any) -> bool:
    return _is_tensor(value) and is_foreign_weight(value)


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def to_numpy(value: Any) -> tuple[np.ndarray, str]:
    """An array that may share its memory, and its dtype's name. bfloat16 is widened to float32."""
    if _is_tensor(value):
        if str(value.dtype) == "torch.bfloat16":
            return value.float().numpy(force=True), "bfloat16"
        value = value.numpy(force=True)
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array, array.dtype.name


def from_bfloat16(data: bytes) -> np.ndarray:
    """A bfloat16 is the upper half of a float32."""
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
