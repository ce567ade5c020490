"""The IR, primitives, traces, errors and pytrees. This layer knows no operation."""
