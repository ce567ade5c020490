"""`jit`: tracing by signature, and the `call` primitive that keeps compiled code compiled."""
