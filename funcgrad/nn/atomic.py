"""Writes a file so that a reader, or a crash, finds either all of the old one or all of the new."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from pathlib import Path

from funcgrad.core.errors import explain


def write_atomically(path: Path, contents: bytes) -> None:
    path = path.resolve()  # A link keeps pointing at the file, and is not replaced by it.
    if not path.parent.is_dir():
        problem = f"writes into the folder {path.parent}, which does not exist"
        raise FileNotFoundError(explain(problem, "Create it first."))
    if path.is_dir():
        raise IsADirectoryError(explain(f"writes to {path}, a folder", "Name a file inside it."))
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(path, partial)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
