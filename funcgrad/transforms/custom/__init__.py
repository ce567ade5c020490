"""Functions with derivative rules of their own: `custom_jvp` and `custom_vjp`."""

from funcgrad.transforms.custom import mapping  # noqa: F401 (it registers the batching rule)
from funcgrad.transforms.custom.forward_rules import custom_jvp
from funcgrad.transforms.custom.reverse_rules import custom_vjp

__all__ = ["custom_jvp", "custom_vjp"]
