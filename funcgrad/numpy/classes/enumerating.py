"""`ndenumerate`, over traced arrays too."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import holds_traced_array
from funcgrad.numpy.forwarding import StandIn, replace
from funcgrad.numpy.functions.creation import asarray


class ndenumerate(np.ndenumerate, StandIn):
    __doc__ = np.ndenumerate.__doc__

    def __init__(self, arr: Any) -> None:
        self.iter = (asarray(arr) if holds_traced_array([arr]) else np.asarray(arr)).flat


replace(np.ndenumerate, ndenumerate)
