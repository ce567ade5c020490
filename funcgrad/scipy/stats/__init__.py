"""A drop-in for `scipy.stats`, whose common distributions take traced points and parameters."""

from typing import Any as _Any

from funcgrad.numpy.forwarding import forward as _forward
from funcgrad.scipy.stats import _continuous, _discrete, _summaries, _vectors  # noqa: F401
from funcgrad.scipy.stats._proxies import Distribution as _Distribution

_forwarded, __dir__ = _forward(__name__)


def __getattr__(name: str) -> _Any:
    value = _forwarded(name)
    if not isinstance(value, type) and hasattr(value, "rvs"):
        value = globals()[name] = _Distribution(name)
    return value
