"""Checks the ranks of a job apart, here or on a cluster, and compares them."""
