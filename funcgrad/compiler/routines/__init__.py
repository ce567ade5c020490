"""Library routines that compiled code calls: dense and sparse products, LAPACK and sorting."""
