"""Reads IDX files of unsigned bytes, gzipped or not, without trusting their headers."""

from __future__ import annotations

import gzip
import io
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.nn.foreign import SIGNATURE_BYTES, recognise

_GZIP, _BYTES = b"\x1f\x8b", b"\x00\x00\x08"
_CHUNK = 1 << 20
_MOST_COMPRESSION = 1032
"""Deflate cannot shrink data by a larger factor."""


def read_idx(path: Path, rank: int) -> np.ndarray:
    """The uint8 array in the file, which must have `rank` axes."""
    size = path.stat().st_size
    with open(path, "rb") as file:
        # The contents decide, because browsers unpack a download and keep its name.
        if not file.peek(2).startswith(_GZIP):
            return _parse(file, path, rank, size)
        try:
            with gzip.GzipFile(fileobj=file) as unpacked:
                return _parse(unpacked, path, rank, size * _MOST_COMPRESSION)
        except EOFError:
            raise _unreadable(path, "is truncated: its gzip stream ends early") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise _unreadable(path, f"is a corrupt gzip file ({error})") from None


def _parse(
    file: io.BufferedReader | gzip.GzipFile, path: Path, rank: int, capacity: int
) -> np.ndarray:
    _require_idx(file.peek(SIGNATURE_BYTES)[:SIGNATURE_BYTES], path)
    shape = _shape(file.read(4 + 4 * rank), path, rank)
    claimed = math.prod(shape)
    claim = f"its header claims the shape {shape}, or {claimed:,} bytes"
    if claimed > capacity:
        raise _unreadable(path, f"is truncated or damaged: {claim}, more than the file holds")
    data = bytearray()
    while len(data) < claimed and (chunk := file.read(min(_CHUNK, claimed - len(data)))):
        data += chunk
    if len(data) < claimed:
        raise _unreadable(path, f"is truncated: {claim}, but it holds {len(data):,}")
    if file.read(1):
        raise _unreadable(path, f"is too long: {claim}, but more follow")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _require_idx(start: bytes, path: Path) -> None:
    if not start:
        raise _unreadable(path, "is empty")
    if start.startswith(_GZIP):
        raise _unreadable(path, "was gzipped twice")
    if kind := recognise(start):
        raise _unreadable(path, f"is not an IDX file but {kind}")
    if not _BYTES.startswith(start[:3]):
        raise _unreadable(path, f"is not an IDX file of bytes: it starts with {start[:8]!r}")


def _shape(header: bytes, path: Path, rank: int) -> tuple[int, ...]:
    if len(header) > 3 and header[3] != rank:
        swap = "; are images and labels swapped?" if header[3] in (1, 3) else ""
        raise _unreadable(path, f"holds an array of rank {header[3]} and not {rank}{swap}")
    if len(header) < 4 + 4 * rank:
        raise _unreadable(path, "is truncated inside its header")
    return struct.unpack(f">{rank}I", header[4:])


def _unreadable(path: Path, cause: str) -> Exception:
    fix = "Replace it with a good copy, or delete it and pass download=True."
    return ValueError(explain(f"reads {path}, which {cause}", fix))
