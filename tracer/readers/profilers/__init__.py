"""Readers of profiler files. `recognise` picks one, each fills a `Profile`, and `assemble` makes the tables of it."""
