"""Which bytes each party touches, and how that is known."""
