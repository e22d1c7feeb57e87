"""Numba kernels. They are imported only to be compiled; see `native.loader`."""
