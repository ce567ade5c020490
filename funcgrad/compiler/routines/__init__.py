"""Library routines that compiled code calls: matrix products, LAPACK and sorting."""
