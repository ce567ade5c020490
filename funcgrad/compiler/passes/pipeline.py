"""The passes, and the rewrites that apply to any primitive, each in their order."""

from collections.abc import Callable

from funcgrad.compiler.passes import (  # noqa: F401
    complex_numbers,
    cosine,
    fourier,
    large_fourier,
    lowering,
    matrices,
    prime_fourier,
    simplifying,
)
from funcgrad.compiler.passes.dead_code import drop_dead_code
from funcgrad.compiler.passes.distributing import sum_before_products
from funcgrad.compiler.passes.rewriting import GENERAL_RULES, rewrite
from funcgrad.compiler.passes.unrolling import unroll_scans
from funcgrad.core.ir import Program

GENERAL_RULES += [
    complex_numbers.on_parts,
    matrices.factorisation,
    simplifying.without_elements,
    simplifying.broadcast_last,
]

PASSES: list[Callable[..., Program]] = [rewrite, drop_dead_code, sum_before_products, unroll_scans]


def simplified(program: Program) -> Program:
    for one_pass in PASSES:
        program = one_pass(program)
    return program
