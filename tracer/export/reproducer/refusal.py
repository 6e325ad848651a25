class Irreproducible(Exception):
    """The message says why, and what would help, in whole sentences."""


RECORD_AGAIN = "Record the program with `hipscope record`, without --no-code, and export that capture."
