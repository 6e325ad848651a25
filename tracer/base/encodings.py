"""The encoding of a text file."""

import codecs


def encoding_of(head: bytes) -> str:
    """By its byte-order mark, which decoding takes off. PowerShell's `>` writes UTF-16."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
