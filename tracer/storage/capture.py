"""The capture folder: a manifest, and a subfolder per part. docs/capture-format.md describes it."""

import json
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracer.errors import HipscopeError
from tracer.storage.lines import Frame, LineStore
from tracer.storage.part import Part, Source
from tracer.storage.soundness import require_sound

FORMAT_VERSION = 1
MANIFEST = "hipscope.json"
LARGEST_MANIFEST_BYTES = 64 << 20
_CHECKSUMS = "checksums.json"
_HIGHEST_ID = 1 << 40


def is_capture(path: Path) -> bool:
    return (path / MANIFEST).is_file()


@contextmanager
def new_capture(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yields a folder that takes the place of `path` only if the block ends well."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        if not is_capture(path):
            raise HipscopeError(f"{path} exists and is not a capture. Choose another name with -o.")
        if not overwrite:
            raise HipscopeError(f"{path} already holds a capture. Choose another name with -o, or pass --force.")
    try:
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}-", dir=path.parent) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            yield draft
            swap_in(draft, path, Path(scratch, "old"))
    except OSError as error:
        reason = error.strerror or error
        raise HipscopeError(f"Cannot write {path}: {reason}. Free some space, or choose another place.") from error


def swap_in(draft: Path, path: Path, aside: Path) -> None:
    try:
        if path.exists():
            path.rename(aside)
        draft.rename(path)
    finally:
        if aside.exists() and not path.exists():
            aside.rename(path)


def part_folder(capture: Path, index: int) -> Path:
    return capture / f"part-{index}"


def write_capture(parts: Sequence[Part], folder: Path, about: str = "") -> None:
    """Makes `folder` a capture of `parts`. A part that was read straight into its `part_folder` is not copied."""
    for index, part in enumerate(parts):
        if part.folder != part_folder(folder, index):
            copy_part(part, part_folder(folder, index))
    manifest = {"format_version": FORMAT_VERSION, "about": about, "parts": [_describe(part) for part in parts]}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")
    checksums = {path.relative_to(folder).as_posix(): _checksum(path) for path in sorted(folder.glob("part-*/*"))}
    (folder / _CHECKSUMS).write_text(json.dumps(checksums, indent=1) + "\n", "utf-8")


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
    for index, source in enumerate(part.sources):
        lines = source.lines and source.lines.copied_to(folder / f"source-{index}.zst")
        copy.sources.append(replace(source, lines=lines))
    return copy


def _describe(part: Part) -> dict[str, Any]:
    return {
        "id_limit": part.id_limit,
        "batches": {name: len(batches) for name, batches in part.batches.items()},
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


def read_capture(folder: Path, *, trusted: bool = False) -> tuple[list[Part], str]:
    """The capture's parts, and its note on how it was made. `trusted` is for one that this hipscope wrote."""
    try:
        manifest = _json(folder, MANIFEST)
        if manifest["format_version"] > FORMAT_VERSION:
            raise HipscopeError(
                f"{folder} is a capture of format {manifest['format_version']}, and this hipscope reads up to "
                f"format {FORMAT_VERSION}. Upgrade hipscope."
            )
        parts = [_read_part(folder, index, entry) for index, entry in enumerate(manifest["parts"])]
        _verify(folder)
        if not trusted:
            require_sound(parts)
        return parts, _text(manifest["about"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
        reason = error if type(error) is ValueError else f"its manifest is unreadable: {error!r:.200}"
        raise HipscopeError(f"The capture {folder} is damaged ({reason}). Copy or import it again.") from error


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
    if (folder / _CHECKSUMS).exists():
        for name, expected in _json(folder, _CHECKSUMS).items():
            if _checksum(_member(folder, folder / name)) != expected:
                raise ValueError(f"{name} has changed")


def _read_part(capture: Path, index: int, entry: dict[str, Any]) -> Part:
    folder = part_folder(capture, index)
    part = Part(folder, id_limit=_count(entry["id_limit"]))
    for name, count in entry["batches"].items():
        part.batches[name] = [_member(capture, folder / f"{name}-{batch}.arrow") for batch in range(count)]
    for number, source in enumerate(entry["sources"]):
        lines = None
        if source["lines"] is not None:
            frames = [Frame(*map(int, frame)) for frame in source["frames"]]
            path = _member(capture, folder / f"source-{number}.zst") if frames else None
            lines = LineStore(path, frames, int(source["lines"]))
            if not lines.is_sound():
                raise ValueError(f"source-{number}.zst is not as its manifest says")
        part.sources.append(
            Source(
                _text(source["file"]),
                _text(source["format"]),
                lines,
                bool(source["recognised"]),
                _count(source["unknown"]),
                [_text(sentence) for sentence in source["damage"]],
            )
        )
    if not part.sources:
        raise ValueError(f"{folder.name} has no source")
    return part


def _member(capture: Path, path: Path) -> Path:
    """A capture may come from a stranger, so neither a name in its manifest nor a link may lead out of it."""
    if not path.resolve().is_relative_to(capture.resolve()):
        raise ValueError(f"{path.name} leads outside the capture")
    if not path.is_file():
        raise ValueError(f"{path.name} is missing")
    return path
