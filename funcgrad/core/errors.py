"""funcgrad's exceptions and warnings, and the one format that their messages share."""

from __future__ import annotations

from funcgrad.core.sources import Source, is_in_traceable, package_call, user_source

_SHOWING_VALUES = {
    "altair", "bokeh", "csv", "json", "logging", "matplotlib", "mlflow", "plotly", "seaborn",
    "tensorboard", "tensorboardX", "tqdm", "wandb",
}  # fmt: skip
_TAKING_THE_VALUE = (
    "To plot or log it, take its value: numpy.asarray(funcgrad.stop_gradient(x)). Under jit or "
    "vmap, return it (with has_aux=True under grad), or use funcgrad.callback."
)

OUT_OF_REACH = (
    "That step runs in code that is not followed, such as compiled code. Write it with NumPy and "
    "SciPy, or give it a derivative with funcgrad.custom_jvp. If none should pass through it, "
    "apply funcgrad.stop_gradient to its arguments."
)


class TracerConversionError(TypeError):
    """A traced value was turned into a plain one, which would lose its derivative."""


class ConcretizationError(TypeError):
    """Python needed a value where only a shape and a dtype are known."""


class UnsupportedError(TypeError):
    """A function, option or type has no meaning for traced values."""


class NoForwardRuleError(UnsupportedError):
    """A custom reverse rule cannot be turned into a forward one."""


class MutationError(TypeError):
    """A write cannot be given the meaning that it has in NumPy."""


class StructureError(TypeError, ValueError):
    """Trees, shapes, dtypes or axes that must agree do not."""


class EscapedTracerError(RuntimeError):
    """A traced value was used outside the transform that made it."""


class GradcheckError(AssertionError):
    """A derivative disagrees with finite differences."""


class RetraceWarning(UserWarning):
    """A jitted function is being compiled again and again."""


class FrozenRandomWarning(UserWarning):
    """A random draw was made while tracing, so every run repeats it."""


def explain(problem: str, fix: str, source: Source | None = None) -> str:
    """An error message. `problem` continues a sentence whose subject is the user's line."""
    if source is None and (call := package_call()) and (inner := user_source()) != call[0]:
        source, problem = call[0], f"calls {call[1]}, where {inner} {problem}"
        fix = advice_for(call[1], fix)
    source = source or user_source()
    if source is None:
        return f"The call {problem}.\n{fix}"
    quoted = f":\n    {source.text}" if source.text else "."
    return f"{source} {problem}{quoted}\n{fix}"


def advice_for(module: str | None, otherwise: str) -> str:
    """For a traced value that was given to a module's code."""
    return _TAKING_THE_VALUE if str(module).partition(".")[0] in _SHOWING_VALUES else otherwise


def traceable_or(otherwise: str, inside: str = OUT_OF_REACH) -> str:
    """Advice for an error that `traceable` cures. `inside` is for where it has not."""
    if is_in_traceable():
        return inside
    cure = "Wrap your function in funcgrad.traceable, as in grad(traceable(f)), and leave its code"
    return f"{cure} as it is. {otherwise}"


def buried_cause(error: BaseException) -> BaseException | None:
    """Our own error, where NumPy has replaced it with a vaguer one such as "setting an array
    element with a sequence"."""
    if type(error) not in (ValueError, TypeError, IndexError, SystemError):
        return None
    cause = error.__cause__
    return cause if isinstance(cause, TracerConversionError | ConcretizationError) else None
