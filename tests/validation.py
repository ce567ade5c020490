"""Has the compiler validate each program that it is given, and the result of every pass."""

from funcgrad.compiler.passes.pipeline import PASSES
from funcgrad.core.programs import validate


def validate_every_pass():
    if validate not in PASSES:
        PASSES[:] = [validate, *(step for each in PASSES for step in (each, validate))]
