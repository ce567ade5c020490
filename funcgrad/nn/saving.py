"""Trees of arrays in safetensors files, a tensor for each leaf. Loading runs no code."""

from __future__ import annotations

import functools
import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.nn.arguments import Tree
from funcgrad.nn.atomic import write_atomically
from funcgrad.nn.foreign import SIGNATURE_BYTES, recognise
from funcgrad.nn.naming import named_leaves
from funcgrad.nn.state_dicts import filled
from funcgrad.nn.tensors import from_bfloat16

_VERSION_KEY, _VERSION = "funcgrad_format_version", "1"
_DTYPES = {
    "BOOL": "bool", "F16": "float16", "F32": "float32", "F64": "float64", "C64": "complex64",
    "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64",
    "U8": "uint8", "U16": "uint16", "U32": "uint32", "U64": "uint64",
}  # fmt: skip


def save(path: str | os.PathLike[str], tree: Tree) -> None:
    """Writes the leaves of `tree`. If interrupted, it leaves an earlier file at `path` whole.

    Args:
        path: The safetensors file to write.
        tree: A pytree of arrays and numbers, such as a model and its optimiser's state.

    Examples:
        >>> nn.save("run.safetensors", {"weights": np.ones(2), "epoch": 3})
    """
    path = _as_path(path, "save(path, tree)")
    arrays = {name: _as_array(leaf, name) for name, leaf in named_leaves(tree)[0].items()}
    contents = _library("safetensors.numpy").save(arrays, metadata={_VERSION_KEY: _VERSION})
    write_atomically(path, contents)


def load(
    path: str | os.PathLike[str], like: Tree, *, strict: bool = True, cast: bool = False
) -> Tree:
    """`like`, with each leaf replaced by the saved one of the same name, shape and dtype.

    Args:
        path: The safetensors file to read.
        like: A pytree with the structure, shapes and dtypes of what was saved.
        strict: If false, extra tensors are ignored, and missing leaves stay as they are in `like`.
        cast: Converts to the dtypes of `like`, as a bfloat16 or float16 file may need.

    Examples:
        >>> nn.save("run.safetensors", {"weights": np.ones(2), "epoch": 3})
        >>> nn.load("run.safetensors", {"weights": np.zeros(2), "epoch": 0})
        {'weights': array([1., 1.]), 'epoch': 3}
    """
    path = _as_path(path, "load(path, like)")
    with _open(path) as file:
        version = (file.metadata() or {}).get(_VERSION_KEY, _VERSION)
        if version != _VERSION:
            problem = f"loads {path}, whose format version {version!r} is not {_VERSION}"
            raise ValueError(explain(problem, "Upgrade funcgrad to read it."))
        everything = functools.cache(
            lambda: dict(_library("safetensors").deserialize(path.read_bytes()))
        )

        def read(name: str) -> tuple[np.ndarray, str]:
            if (dtype := file.get_slice(name).get_dtype()) in _DTYPES:
                return file.get_tensor(name), _DTYPES[dtype]
            if dtype != "BF16":
                problem = f"loads {name} from {path}, where its dtype is {dtype}, which NumPy lacks"
                raise TypeError(explain(problem, "Save it as float32, float16 or bfloat16."))
            stored = everything()[name]  # safetensors gives bytes only for a whole file.
            return from_bfloat16(stored["data"]).reshape(stored["shape"]), "bfloat16"

        return filled(like, file.keys(), read, str(path), strict, cast)


def _open(path: Path) -> Any:
    safetensors = _library("safetensors")
    with open(path, "rb") as file:
        start = file.read(SIGNATURE_BYTES)
    try:
        return safetensors.safe_open(path, framework="numpy")
    except safetensors.SafetensorError as error:
        problem = f"loads {path}, which is {_diagnosis(start)} ({error})"
        fix = "Give a complete safetensors file, such as funcgrad.nn.save writes."
        raise ValueError(explain(problem, fix)) from None


def _diagnosis(start: bytes) -> str:
    if start[8:9] == b"{":
        return "truncated or damaged"
    if kind := recognise(start):
        return f"not a safetensors file but {kind}"
    return "not a safetensors file" if start else "empty"


def _as_array(leaf: Any, name: str) -> np.ndarray:
    array = np.asarray(leaf)
    if array.dtype.name not in _DTYPES.values() or isinstance(leaf, np.ma.MaskedArray):
        problem = f"has a {type(leaf).__name__} of dtype {array.dtype} as {name}"
        fix = f"safetensors holds only plain arrays and numbers of {', '.join(_DTYPES.values())}."
        raise TypeError(explain(problem, fix))
    if name == "__metadata__":
        raise ValueError(explain(f"has a leaf named {name}", "Rename it: safetensors uses that."))
    # safetensors copies the memory as it lies, whatever the strides.
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _as_path(path: Any, usage: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(explain(f"gives a {type(path).__name__} as the path", f"Write {usage}."))
    return Path(path).expanduser()


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        fix = "Install it: pip install 'funcgrad[nn]'."
        raise ImportError(explain("needs the safetensors package", fix)) from None
