"""Races between the GPU and the host, or MPI."""
