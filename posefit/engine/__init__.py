"""Least squares for any model: the iteration and its step solvers. Nothing here knows of cameras."""
