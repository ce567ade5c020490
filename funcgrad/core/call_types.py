"""The parameters and the result of a user's function, which a transform's annotations pass on."""

from typing import ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

Later = ParamSpec("Later")
"""The parameters that follow `self`."""
