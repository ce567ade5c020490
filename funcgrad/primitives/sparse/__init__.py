"""Sparse matrices, each a fixed pattern and a vector of entries: their products and solves."""
