"""Enzyme's MLIR build: two legs that build LLVM, or restore it from the cache, and then test Enzyme with lit."""
