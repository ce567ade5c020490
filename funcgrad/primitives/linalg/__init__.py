"""Factorisations and solvers, shaped like LAPACK's routines.

Operands are stacks of float64 or complex128 matrices, of one dtype and one stack shape. No
primitive raises: a failure shows in a flag or as NaN, and the composite that called it checks.
"""
