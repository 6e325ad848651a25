"""Takes a log's lines out of the JSON records of Docker's json-file driver and of journald."""

import json
import re
from collections.abc import Iterator

_HOLDS_TEXT = re.compile(rb'^[ \t\x1e]*(?:\{.*)?"(?:log|MESSAGE)"\s*:', re.MULTILINE)
# On one line, or spread over indented ones. `journalctl -o json-seq` puts \x1e first.
_RECORD = re.compile(rb"^[ \t\x1e]*(\{.*\}|\{\r?\n(?:[ \t]+[^ \t{].*\n)*+[ \t]*\})[ \t\r,]*$", re.MULTILINE)


def without_json(chunks: Iterator[bytes], head: bytes) -> Iterator[bytes]:
    """Each line keeps its number. `head` is the beginning of the text."""
    return (_RECORD.sub(_text, text) for text in _whole_records(chunks)) if is_json(head) else chunks


def is_json(head: bytes) -> bool:
    return bool(_HOLDS_TEXT.search(head))


def _whole_records(chunks: Iterator[bytes]) -> Iterator[bytes]:
    begun = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n{") + 1 or len(chunk)
        yield begun + chunk[:end]
        begun = chunk[end:]
    yield begun


def _text(found: re.Match[bytes]) -> bytes:
    try:
        record = json.loads(found[1])
        message = record["log"] if "log" in record else record["MESSAGE"]
        # journald spells a message that has colours as a list of bytes.
        text = bytes(message).decode(errors="replace") if isinstance(message, list) else message.rstrip("\r\n")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return found[0]
    sender = f"(journal pid={record['_PID']}) " if str(record.get("_PID")).isdecimal() else ""
    return (sender + text).replace("\n", " ").encode(errors="replace") + b"\n" * found[0].count(b"\n")
