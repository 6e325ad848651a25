"""Tells by their first bytes the archives, and the files that hold no text to read."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Form:
    name: str
    start: bytes
    """A regular expression."""
    next_step: str = ""
    is_packed: bool = False
    """It may hide a log."""

    @property
    def refusal(self) -> str:
        return f"It is {self.name}, which hipscope does not read. {self.next_step}".rstrip()


def _packed(name: str, start: bytes) -> Form:
    return Form(name, start, "Unpack it first.", is_packed=True)


_SAVE_TEXT = "Save the log as plain text."
_ZIP_MEMBER = rb"PK\x03\x04.{26}"

# Opened where they are an input themselves, so the names are for where they are not.
ZIP = _packed("a zip file within an archive", rb"PK\x03\x04")
TAR = _packed("a tar file within an archive", rb".{257}ustar[ \0]")

_FORMS = (
    Form("an office document", _ZIP_MEMBER + rb"(?:\[Content_Types\]|_rels/|docProps/|mimetype)", _SAVE_TEXT),
    Form("a file of tensors", _ZIP_MEMBER + rb"[\w.-]+(?:/data\.pkl|\.npy)|\x93NUMPY|\x89HDF"),
    ZIP,
    TAR,
    _packed("a 7z archive", rb"7z\xbc\xaf\x27\x1c"),
    _packed("a rar archive", rb"Rar!\x1a\x07"),
    _packed("an lz4 file", rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18"),
    _packed("an lzip file", rb"LZIP\x01"),
    _packed("an lzma file", rb"\x5d\0\0"),
    _packed("an lzop file", rb"\x89LZO"),
    _packed("a .Z file", rb"\x1f\x9d"),
    Form("systemd's binary journal", rb"LPKSHHRH", "Give what `journalctl --all --file` prints of it.", is_packed=True),
    Form("a PDF document", rb"%PDF", _SAVE_TEXT),
    Form("an RTF document", rb"\{\\rtf", _SAVE_TEXT),
    Form("an office document", rb"\xd0\xcf\x11\xe0", _SAVE_TEXT),
    Form("an image", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|.{4}ftyp(?:heic|avif)", _SAVE_TEXT),
    Form("a program, a library or a core dump", rb"\x7fELF", "To record a program, run `hipscope record -- ./app`."),
    Form("an Arrow or Parquet table", rb"ARROW1|PAR1", "If it is part of a capture, name the capture's folder."),
)


def form_of(head: bytes) -> Form | None:
    return next((form for form in _FORMS if re.match(form.start, head, re.DOTALL)), None)
