"""`grad`, `jvp`, the Jacobians and what they share."""
