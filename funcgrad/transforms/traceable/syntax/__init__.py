"""From a function's code object to a rewritten one, by way of its source."""
