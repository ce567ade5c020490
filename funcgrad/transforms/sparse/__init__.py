"""Sparse Jacobians and Hessians: find the pattern, colour it, and evaluate a few products."""

from funcgrad.transforms.sparse.derivatives import sparse_hessian, sparse_jacobian

__all__ = ["sparse_hessian", "sparse_jacobian"]
