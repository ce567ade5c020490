"""Finds, fetches and reads the MNIST digits of LeCun, Cortes and Burges."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.nn.atomic import write_atomically
from funcgrad.nn.idx import read_idx

_MIRROR = "https://storage.googleapis.com/cvdf-datasets/mnist"
_SHA256 = {
    "train-images-idx3-ubyte": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1-ubyte": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3-ubyte": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
"""Of the gzipped files."""

_LARGEST_DOWNLOAD = 1 << 24
_TIMEOUT_SECONDS = 30


def load_mnist(
    folder: str | os.PathLike[str],
    train: bool = True,
    *,
    download: bool = False,
    mirror: str = _MIRROR,
) -> tuple[np.ndarray, np.ndarray]:
    """Images (uint8, of shape (n, 28, 28)) and labels (int64) from the IDX files in `folder`.

    Args:
        folder: Where the files are, gzipped or not. Its `MNIST/raw` is searched too.
        train: The 60,000 training digits, or if false the 10,000 test digits.
        download: Fetch the files that are missing, and verify their checksums.
        mirror: The address to fetch them from.

    Examples:
        >>> from pathlib import Path
        >>> images = bytes([0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 28, 0, 0, 0, 28]) + bytes(28 * 28)
        >>> _ = Path("t10k-images-idx3-ubyte").write_bytes(images)
        >>> _ = Path("t10k-labels-idx1-ubyte").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 1, 7]))
        >>> images, labels = nn.load_mnist(".", train=False)
        >>> images.shape, labels
        ((1, 28, 28), array([7]))
    """
    folder, part = Path(folder).expanduser(), "train" if train else "t10k"
    if folder.is_file():
        problem = f"gives load_mnist the file {folder}"
        raise NotADirectoryError(explain(problem, "Give the folder that holds the IDX files."))
    image_file, label_file = (
        _find(folder, name)
        or (_fetch(folder, name, mirror) if download else _missing(folder, name))
        for name in (f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte")
    )
    images, labels = read_idx(image_file, 3), read_idx(label_file, 1)
    if len(images) != len(labels):
        problem = (
            f"finds {len(images):,} images in {image_file}, "
            f"but {len(labels):,} labels in {label_file}"
        )
        raise ValueError(explain(problem, "Take both files from the same set."))
    return images, labels.astype(np.int64)


def _find(folder: Path, name: str) -> Path | None:
    """Also looks where torchvision puts the files, and in a folder named after the file."""
    spellings = [name, name.replace("-idx", ".idx")]
    places = [folder / place for place in ("", *spellings, "raw", "MNIST/raw")]
    paths = (place / (stem + end) for place in places for stem in spellings for end in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)


def _missing(folder: Path, name: str) -> Path:
    where = folder if folder.is_dir() else f"{folder}, which does not exist"
    problem = f"finds no {name} or {name.replace('-idx', '.idx')}, gzipped or not, in {where}"
    fix = "Pass download=True to fetch it. train=False reads the test set, t10k-*."
    raise FileNotFoundError(explain(problem, fix))


def _fetch(folder: Path, name: str, mirror: str) -> Path:
    import http.client
    import urllib.error
    import urllib.request

    url, path = f"{mirror.rstrip('/')}/{name}.gz", folder / f"{name}.gz"
    fix = f"Try again, name another `mirror`, or put {path.name} in {folder} yourself."
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            contents = response.read(_LARGEST_DOWNLOAD)
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        raise OSError(explain(f"cannot download {url} ({error})", fix)) from None
    if (digest := hashlib.sha256(contents).hexdigest()) != _SHA256[name]:
        problem = (
            f"downloads {len(contents):,} bytes from {url} whose SHA-256 checksum is {digest}, "
            f"and not {_SHA256[name]}"
        )
        raise ValueError(explain(problem, fix))
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(path, contents)
    return path
