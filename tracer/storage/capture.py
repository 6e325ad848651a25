"""Writes and reads a capture: a manifest, and a subfolder per part. docs/capture-format.md describes it."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.storage.capture_folder import MANIFEST, part_folder
from hipscope.tracer.storage.code import code_file
from hipscope.tracer.storage.lines import Frame, LineStore
from hipscope.tracer.storage.migrations import migrate
from hipscope.tracer.storage.part import Part, Source, batch_file, source_file
from hipscope.tracer.storage.soundness import require_sound

FORMAT_VERSION = 2
LARGEST_MANIFEST_BYTES = 64 << 20
CHECKSUMS = "checksums.json"
_HIGHEST_ID = 1 << 40


@dataclass(frozen=True)
class Capture:
    parts: list[Part]
    about: str
    """A note on how it was made."""


def write_capture(parts: Sequence[Part], folder: Path, about: str = "") -> None:
    """Makes `folder` a capture of `parts`. A part that was read straight into its `part_folder` is not copied."""
    for index, part in enumerate(parts):
        if part.folder != part_folder(folder, index):
            copy_part(part, part_folder(folder, index))
    manifest = {"format_version": FORMAT_VERSION, "about": about, "parts": [_describe(part) for part in parts]}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")
    checksums = {path.relative_to(folder).as_posix(): _checksum(path) for path in sorted(folder.glob("part-*/*"))}
    (folder / CHECKSUMS).write_text(json.dumps(checksums, indent=1) + "\n", "utf-8")


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def copy_part(part: Part, folder: Path) -> Part:
    folder.mkdir(exist_ok=True)
    copy = Part(folder, id_limit=part.id_limit)
    for name, batches in part.batches.items():
        for batch in batches:
            copy.add_batch(name, batch)
    for digest, packed in part.code.items():
        copy.add_code(digest, packed)
    for index, source in enumerate(part.sources):
        lines = source.lines and source.lines.copied_to(source_file(folder, index))
        copy.sources.append(replace(source, lines=lines))
    return copy


def _describe(part: Part) -> dict[str, Any]:
    return {
        "id_limit": part.id_limit,
        "batches": {name: len(batches) for name, batches in part.batches.items()},
        "code": list(part.code),
        "sources": [
            {
                "file": source.file,
                "format": source.format,
                "recognised": source.recognised,
                "unknown": source.unknown,
                "damage": source.damage,
                "lines": source.lines and source.lines.count,
                "frames": source.lines and source.lines.frames,
            }
            for source in part.sources
        ],
    }


def read_capture(folder: Path, *, name: str = "", trusted: bool = False, only_start: bool = False) -> Capture:
    """`name` is what messages call one that was unpacked. `trusted` is for one that this hipscope wrote.

    With `only_start`, it has only its longest part, and of each table the first batch.
    """
    try:
        manifest = _json(folder, MANIFEST)
        if manifest["format_version"] > FORMAT_VERSION:
            raise HipscopeError(
                f"{name or folder} is a capture of format {manifest['format_version']}, and this hipscope reads up to "
                f"format {FORMAT_VERSION}. Upgrade hipscope."
            )
        parts = [_read_part(folder, index, entry) for index, entry in enumerate(manifest["parts"])]
        if only_start:
            longest = max(parts, key=lambda part: part.id_limit)
            parts = [replace(longest, batches={table: own[:1] for table, own in longest.batches.items()})]
        else:
            _verify(folder)
        if not trusted:
            require_sound(parts)
        for part in parts:
            migrate(part, max(manifest["format_version"], 1))
        return Capture(parts, _text(manifest["about"]))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
        reason = error if type(error) is ValueError else f"its manifest is unreadable: {error!r:.200}"
        raise HipscopeError(f"The capture {name or folder} is damaged ({reason}). Copy or import it again.") from error


def _json(folder: Path, name: str) -> Any:
    path = _member(folder, folder / name)
    if path.stat().st_size > LARGEST_MANIFEST_BYTES:
        raise ValueError(f"{name} is over {LARGEST_MANIFEST_BYTES >> 20} MiB")
    return json.loads(path.read_bytes())


def _text(value: object) -> str:
    """JSON can spell half a character, as Python does for a file name that is not UTF-8, and a table cannot hold it."""
    return str(value).encode(errors="replace").decode()


def _count(value: Any) -> int:
    if not 0 <= int(value) <= _HIGHEST_ID:
        raise ValueError("its manifest has an impossible count")
    return int(value)


def _verify(folder: Path) -> None:
    """Tables are read lazily, so without this a bad copy would show only in the middle of the work.

    An unpacked bundle has no checksums: its zip file has its own.
    """
    if (folder / CHECKSUMS).exists():
        for name, expected in _json(folder, CHECKSUMS).items():
            if _checksum(_member(folder, folder / name)) != expected:
                raise ValueError(f"{name} has changed")


def _read_part(capture: Path, index: int, entry: dict[str, Any]) -> Part:
    folder = part_folder(capture, index)
    part = Part(folder, id_limit=_count(entry["id_limit"]))
    for name, count in entry["batches"].items():
        part.batches[name] = [_member(capture, batch_file(folder, name, batch)) for batch in range(count)]
    part.code = {digest: _member(capture, code_file(folder, digest)) for digest in entry.get("code", ())}
    for number, source in enumerate(entry["sources"]):
        part.sources.append(_read_source(capture, source_file(folder, number), source))
    if not part.sources:
        raise ValueError(f"{folder.name} has no source")
    return part


def _read_source(capture: Path, text_path: Path, entry: dict[str, Any]) -> Source:
    lines = None
    if entry["lines"] is not None:
        frames = [Frame(*map(int, frame)) for frame in entry["frames"]]
        lines = LineStore(_member(capture, text_path) if frames else None, frames, int(entry["lines"]))
        if not lines.is_sound():
            raise ValueError(f"{text_path.name} is not as its manifest says")
    return Source(
        file=_text(entry["file"]),
        format=_text(entry["format"]),
        lines=lines,
        recognised=bool(entry["recognised"]),
        unknown=_count(entry["unknown"]),
        damage=[_text(sentence) for sentence in entry["damage"]],
    )


def _member(capture: Path, path: Path) -> Path:
    """A capture may come from a stranger, so neither a name in its manifest nor a link may lead out of it."""
    if not path.resolve().is_relative_to(capture.resolve()):
        raise ValueError(f"{path.name} leads outside the capture")
    if not path.is_file():
        raise ValueError(f"{path.name} is missing")
    return path
