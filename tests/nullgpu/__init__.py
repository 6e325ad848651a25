"""Runs the real ROCm libraries with no GPU. See README.md."""
