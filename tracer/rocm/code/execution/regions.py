"""The high words of made-up addresses, above any real one. They survive the sign extension that gfx12's code does."""

ALL = range(0xFFFF8000, 0xFFFF8400, 0x100)
ARGUMENT_BLOCK, IMAGE, SHARED, PRIVATE = ALL
ADDRESS_BITS = 48
"""Of a real address."""
