"""Finds and reads code objects, which may come from strangers."""
