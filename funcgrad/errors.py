"""The exceptions and warnings that funcgrad raises. Each names the user's line and the fix."""

from funcgrad.core.errors import (
    ConcretizationError,
    EscapedTracerError,
    FrozenRandomWarning,
    GradcheckError,
    MutationError,
    RetraceWarning,
    StructureError,
    TracerConversionError,
    UnsupportedError,
)

__all__ = [
    "ConcretizationError",
    "EscapedTracerError",
    "FrozenRandomWarning",
    "GradcheckError",
    "MutationError",
    "RetraceWarning",
    "StructureError",
    "TracerConversionError",
    "UnsupportedError",
]


__dir__ = __all__.copy
