"""Processes, their HIP calls, and the stream of each."""
