"""LLVM IR as text, and the machine that compiles it."""
