"""Accesses that conflict and that nothing orders."""
