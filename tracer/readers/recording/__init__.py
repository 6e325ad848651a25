"""Reads the binary records that `hipscope record` leaves for each process."""
