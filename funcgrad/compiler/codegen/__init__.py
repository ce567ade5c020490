"""Writes the scheduled steps of a program as LLVM IR."""
