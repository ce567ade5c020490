from typing import Any

from scipy.spatial.transform import *

def __getattr__(name: str) -> Any: ...  # For a checker that lacks scipy-stubs.
