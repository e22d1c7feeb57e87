"""Machine code: the vector type that kernels compute in, and how they are compiled, cached and called."""
