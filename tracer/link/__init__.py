"""Joins the parts of a run into one set of recorded tables."""
