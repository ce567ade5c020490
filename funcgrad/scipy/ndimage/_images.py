"""What `scipy.ndimage` does with every image: its dtype, and what lies beyond its edges."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.registry import unsupported_option
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array

PAD_MODES: dict[str, Any] = {
    **dict.fromkeys(["constant", "grid-constant"], "constant"),
    **dict.fromkeys(["reflect", "grid-mirror"], "symmetric"),
    **dict.fromkeys(["wrap", "grid-wrap"], "wrap"),
    "nearest": "edge",
    "mirror": "reflect",
}
"""From SciPy's name for a way to extend an image to that of `np.pad`."""


def require_plain_options(function: Any, image: Array, output: Any, *modes: Any) -> None:
    if output is not None:
        raise unsupported_option(function, "output=", "Assign the result: out[...] = result.")
    if image.dtype.kind not in "fc":
        raise unsupported_option(function, f"an image of {image.dtype}", "Use .astype(float).")
    for mode in modes:
        if mode not in PAD_MODES:
            raise unsupported_option(function, f"{mode=}", f"Use one of {', '.join(PAD_MODES)}.")


def extended(image: Array, widths: Any, mode: str, fill: Any) -> Array:
    options = {"constant_values": fill} if PAD_MODES[mode] == "constant" else {}
    return np.pad(image, widths, PAD_MODES[mode], **options)


def for_each_axis(setting: Any, count: int) -> list[Any]:
    """From one value for all axes, or one for each."""
    if isinstance(setting, str) or not (isinstance(setting, list | tuple) or np.ndim(setting)):
        return [setting] * count
    if len(setting) != count:
        problem = f"gives {len(setting)} values of a setting for {count} axes"
        raise StructureError(explain(problem, "Give one value, or one for each axis."))
    return list(setting)
