"""Writes docs/reference.md from the signatures and the first paragraph of each docstring."""

import functools
import inspect
from pathlib import Path

import funcgrad as fg
from tests.interface.names import MODULES, members, returned, signature

PATH = Path(__file__).parents[2] / "docs" / "reference.md"

_OPENING = """# Reference

Every public name, with the opening of its docstring; `help(name)` has the rest. `funcgrad.numpy`
and `funcgrad.scipy` have NumPy's and SciPy's own names and signatures, and are listed in
[functions](functions.md) and [SciPy](scipy.md). `python -m tests.interface` writes this page.
"""

_TOPICS = {
    "Derivatives": "grad value_and_grad jvp vjp linearize jacobian jacfwd jacrev hessian hvp "
    "sparse_jacobian sparse_hessian",
    "Mapping and compiling": "vmap parallel_map jit",
    "Control flow": "scan fori_loop while_loop cond switch",
    "Shaping derivatives": "stop_gradient no_grad enable_grad set_grad_enabled is_grad_enabled "
    "custom_jvp custom_vjp implicit checkpoint callback",
    "Looking inside": "make_ir make_graph name gradcheck find_nan debug_print",
}


def summary(value):
    return " ".join((value.__doc__ or "").strip().partition("\n\n")[0].split())


def _item(name, value, is_method=False):
    text = summary(value)
    return f"- `{name}{signature(value, is_method)}`" + (f": {text}" if text else "")


def _members(owner):
    """Indented. Those of `Module` are listed once, and not under each layer."""
    items, attributes = [], []
    for name, value in members(owner).items():
        if owner is not fg.nn.Module and value is vars(fg.nn.Module).get(name, ...):
            continue
        if name == "__call__" and signature(value, True) == "(*args, **kwargs)":
            continue
        if inspect.isfunction(value) or isinstance(value, property | functools.cached_property):
            items.append("  " + _item(f".{name}", value, True))
        else:
            attributes.append(f"`{name}`")
    return items + [f"  - Attributes: {', '.join(attributes)}"] * bool(attributes)


def _listing(module, names):
    lines = []
    for name in names:
        value = getattr(module, name)
        lines += [_item(name, value), *(_members(value) if inspect.isclass(value) else [])]
    return lines


def page():
    lines = [_OPENING]
    for topic, names in _TOPICS.items():
        lines += [f"## {topic}\n", *_listing(fg, names.split()), ""]
    for module in MODULES[1:]:
        lines += [f"## {module.__name__}\n", summary(module) + "\n"]
        lines += [*_listing(module, module.__all__), ""]
    lines.append("## Returned objects\n")
    for call, value in returned().items():
        lines += [f"- `{call}`: {summary(type(value))}", *_members(value)]
    return "\n".join([*lines, ""])
