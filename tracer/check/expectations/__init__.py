"""Grids that the user's settings expect of kernels, which `grid-mismatch` checks along with its own."""
