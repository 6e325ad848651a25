"""The code objects that kernels were launched from. Each is an ELF image, known by its digest as it was loaded."""

import re
from pathlib import Path

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.expansion import COMPRESSED_FILE
from hipscope.tracer.base.zstd import zstd

DIGEST = "[0-9a-f]{16}"
SAVED_CODE = ".code"
"""In the folder of a recording, where the agent saves each one that is loaded. Without that folder it saves none."""


def code_file(folder: Path, digest: str) -> Path:
    if not re.fullmatch(DIGEST, digest):
        raise ValueError(f"{digest[:40]!r} is no digest of a code object")
    return folder / f"code-{digest}.zst"


def saved_code(recording: Path, digest: str) -> bytes | None:
    """Compressed, as a part holds it. The folder may come from a stranger, so nothing may lead out of it."""
    path = recording.resolve() / SAVED_CODE / digest
    is_saved = re.fullmatch(DIGEST, digest) and path.resolve() == path and path.is_file()
    return packed_code(path.read_bytes()) if is_saved else None


def packed_code(image: bytes) -> bytes:
    """A trimmed one can shrink further than `unpacked_code` accepts. That ignores padding behind the frame."""
    packed = zstd.compress(image, level=1)
    is_accepted = len(image) <= COMPRESSED_FILE.most_bytes(len(packed))
    return packed if is_accepted else packed.ljust(len(image) // COMPRESSED_FILE.times + 1, b"\0")


def stored_bytes(stored: bytes | Path) -> int:
    return stored.stat().st_size if isinstance(stored, Path) else len(stored)


def unpacked_code(stored: bytes | Path) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    try:
        packed = stored.read_bytes() if isinstance(stored, Path) else stored
        image = decompressor.decompress(packed, COMPRESSED_FILE.most_bytes(len(packed)))
        if not decompressor.eof:
            raise EOFError("it is cut short, or expands too far")
    except (OSError, EOFError, zstd.ZstdError) as error:
        raise HipscopeError(f"A code object is damaged ({error}). Copy the capture again.") from error
    return image
