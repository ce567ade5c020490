"""`TracedArray`, the mutable array that users see, and how NumPy dispatches to it."""
