"""Reads any text log: decodes it, takes off launchers' prefixes, and hands the lines to the line readers."""
