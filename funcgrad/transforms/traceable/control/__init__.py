"""Under `jit` and `vmap`: turns Python's loops and branches into those of the IR."""
