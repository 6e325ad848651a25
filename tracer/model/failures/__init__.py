"""Failed calls, faults, and how each process ended."""
