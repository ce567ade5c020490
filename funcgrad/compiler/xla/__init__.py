"""The back end for `jit(f, device=...)`: from a program to JAX's operations, which XLA compiles.

Derivatives are taken before a program comes here. Only `devices` may be imported without JAX.
"""
