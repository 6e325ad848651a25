"""Walks a JSON document of any size, holding one record at a time.

The standard decoder parses each record. Unlike a strict streaming parser, that lets through what real traces hold:
invalid UTF-8, control characters in strings, trailing commas, and a broken record among good ones.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

MAX_VALUE_CHARACTERS = 64 << 20
MAX_DEPTH = 200
_TOKEN = re.compile(r"[^\s,]")
_LONGEST_TOKEN = 64


class Broken(Exception):
    """The document cannot be followed any further."""


class TooBig(Exception):
    """The document is past a limit."""


class JsonStream:
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self.skipped = 0
        """Broken records that were passed over."""
        self._pieces = codecs.iterdecode(blocks, "utf-8", "replace")
        # Fractions stay text: a float cannot hold a time since 1970 to the nanosecond.
        self._decode = json.JSONDecoder(parse_float=str, strict=False).raw_decode
        self._text = ""
        self._at = 0
        self._dropped = 0

    def peek(self) -> str:
        """The first character of the next value, key or closing bracket."""
        while not (token := _TOKEN.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                raise Broken("is cut off")
        self._at = token.start()
        return token[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos >= len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not may_go_on:
                    raise Broken(f"is not valid JSON at character {self._dropped + error.pos:,}") from error
                if not self._read_more():
                    raise Broken("is cut off") from error
            except RecursionError as error:
                raise TooBig(f"nests over {MAX_DEPTH} levels deep") from error
            except ValueError as error:
                raise Broken("has a number with thousands of digits") from error
            else:
                is_closed = isinstance(value, dict | list) or end < len(self._text) - _LONGEST_TOKEN
                if is_closed or not self._read_more():
                    self._at = end
                    return value

    def keys(self) -> Iterator[str]:
        """The keys of the next object. After each, the caller must take or skip its value."""
        for _ in self._members("{", "}"):
            key = self.value()
            if not isinstance(key, str) or self.peek() != ":":
                raise Broken(f"is not valid JSON at character {self._dropped + self._at:,}")
            self._at += 1
            yield key

    def elements(self) -> Iterator[None]:
        """Stops before each element of the next array, which the caller must take or skip."""
        return self._members("[", "]")

    def records(self, start: re.Pattern[str] | None = None) -> Iterator[Any]:
        """The elements of the next array. After a broken one it goes on where `start` next matches."""
        for _ in self.elements():
            try:
                yield self.value()
            except Broken:
                if not (start and self._seek(start)):
                    raise
                self.skipped += 1

    def skip(self, levels: int = 2) -> None:
        """Passes over the next value, whose outer `levels` may be of any size."""
        if levels and (bracket := self.peek()) in "{[":
            for _ in self.keys() if bracket == "{" else self.elements():
                self.skip(levels - 1)
        else:
            self.value()

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        if self.peek() != opening:
            self.skip()
            return
        self._at += 1
        while self.peek() != closing:
            yield
        self._at += 1

    def _seek(self, start: re.Pattern[str]) -> bool:
        self._at += 1
        while not (found := start.search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - _LONGEST_TOKEN)
            if not self._read_more():
                return False
        self._at = found.start()
        return True

    def _read_more(self) -> bool:
        """At least doubles what is held, so that a long value is not parsed again for every block."""
        held = len(self._text) - self._at
        if held > MAX_VALUE_CHARACTERS:
            raise TooBig(f"has a single record of over {MAX_VALUE_CHARACTERS >> 20} MiB")
        pieces, added = [], 0
        for piece in self._pieces:
            pieces.append(piece)
            added += len(piece)
            if added > held:
                break
        if not pieces:
            return False
        self._dropped += self._at
        self._text, self._at = "".join([self._text[self._at :], *pieces]), 0
        return True
