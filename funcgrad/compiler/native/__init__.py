"""From loop nests and library calls to LLVM, and the little runtime that they rely on."""
