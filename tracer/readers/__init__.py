"""Readers turn input files into the recorded tables. `plan` chooses a reader for each file by its content."""
