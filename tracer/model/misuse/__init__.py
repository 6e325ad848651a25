"""Bytes that a launch should not touch, or should and does not."""
