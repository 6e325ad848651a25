"""Tensile's kernel names and argument layouts."""
