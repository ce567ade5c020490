"""Trees of arrays in safetensors files, a tensor for each leaf. Loading runs no code."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from funcgrad import tree
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import Tree
from funcgrad.nn.atomic import write_atomically
from funcgrad.nn.foreign import SIGNATURE_BYTES, recognise
from funcgrad.nn.naming import named_leaves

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


def load(path: str | os.PathLike[str], like: Tree) -> Tree:
    """`like`, with each leaf replaced by the saved one of the same name, shape and dtype.

    Args:
        path: The safetensors file to read.
        like: A pytree with the structure, shapes and dtypes of what was saved.

    Examples:
        >>> nn.save("run.safetensors", {"weights": np.ones(2), "epoch": 3})
        >>> nn.load("run.safetensors", {"weights": np.zeros(2), "epoch": 0})
        {'weights': array([1., 1.]), 'epoch': 3}
    """
    path = _as_path(path, "load(path, like)")
    leaves, structure = named_leaves(like)
    with _open(path) as file:
        version = (file.metadata() or {}).get(_VERSION_KEY, _VERSION)
        if version != _VERSION:
            problem = f"loads {path}, whose format version {version!r} is not {_VERSION}"
            raise ValueError(explain(problem, "Upgrade funcgrad to read it."))
        _require_same_names(path, file.keys(), list(leaves))
        loaded = [_read(path, file, name, leaf) for name, leaf in leaves.items()]
    return tree.unflatten(structure, loaded)


def _read(path: Path, file: Any, name: str, like: Any) -> Any:
    stored, wanted = file.get_slice(name), _as_array(like, name)
    dtype, shape = _DTYPES.get(stored.get_dtype(), stored.get_dtype()), tuple(stored.get_shape())
    if (dtype, shape) != (wanted.dtype.name, wanted.shape):
        problem = (
            f"loads {name} from {path}, where it is {dtype} of shape {shape}, "
            f"but `like` has {wanted.dtype} of shape {wanted.shape}"
        )
        raise StructureError(explain(problem, "Build `like` with the sizes and dtypes saved."))
    array = np.array(file.get_tensor(name))
    if isinstance(like, np.ndarray):
        return array
    return array.item() if type(like) in (bool, int, float) else array[()]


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


def _require_same_names(path: Path, saved: list[str], wanted: list[str]) -> None:
    problems = [
        f"{lacker} lacks {', '.join(names[:5])}{f' and {len(names) - 5} more' * (len(names) > 5)}"
        for lacker, names in [
            ("the file", sorted(set(wanted) - set(saved))),
            ("`like`", sorted(set(saved) - set(wanted))),
        ]
        if names
    ]
    if problems:
        problem = f"loads {path}, but {', and '.join(problems)}"
        raise StructureError(explain(problem, "Give `like` the structure of the saved tree."))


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
