"""Errors, findings, and helpers for columns and words. It knows nothing of ROCm."""
