"""Numba kernels. They are imported only to be compiled; see `native.compiler`.

A `Lanes` value holds one number for each of several draws, so a choice that depends on the draw is a `where`, not
an `if`. Arrays are flat: element (i, j) of an n x n matrix is at i * n + j. The compiler may fuse a product with
the sum that uses it, so even reordering two assignments can change the last bit of a result.
"""
