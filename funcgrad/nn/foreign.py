"""Recognises the files that people give by mistake, so that an error can say what they are."""

from __future__ import annotations

SIGNATURE_BYTES = 32

_SIGNATURES = {
    (b"PK\x03\x04",): "a zip archive, such as torch.save or np.savez writes",
    (b"\x93NUMPY",): "a .npy file",
    (b"\x1f\x8b\x08",): "compressed with gzip",
    (b"BZh",): "compressed with bzip2",
    (b"\x89HDF",): "an HDF5 file",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle",
    (b"version https://git-lfs",): "a Git LFS pointer",
    (b"<!DOCTYPE", b"<!doctype", b"<html", b"<?xml"): "a web page",
    (b"\xef\xbb\xbf", b"\xff\xfe"): "text, or a file that a text editor has saved",
}


def recognise(start: bytes) -> str | None:
    """What kind of file has these first bytes, if it is a familiar one."""
    return next((kind for starts, kind in _SIGNATURES.items() if start.startswith(starts)), None)
