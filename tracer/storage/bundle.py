"""A bundle: a capture in one zip file, to attach to a bug report. docs/export.md describes it.

A bundle may come from a stranger. So only names of a fixed shape are unpacked, within fixed limits, and each table
is checked and written afresh before anything else reads it.
"""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.expansion import BUNDLE
from hipscope.tracer.storage.capture import CHECKSUMS, LARGEST_MANIFEST_BYTES, Capture, read_capture, write_capture
from hipscope.tracer.storage.capture_folder import MANIFEST
from hipscope.tracer.storage.code import DIGEST
from hipscope.tracer.storage.part import Part

MOST_MEMBERS = 50_000
LARGEST_MEMBER_BYTES = 4 << 30

_MEMBER = re.compile(
    r"part-\d{1,6}/(?:[a-z][a-z0-9_]{0,60}-\d{1,6}\.arrows|(?:source-\d{1,6}|code-" + DIGEST + r")\.zst)", re.ASCII
)
_SIGNATURE = b"PK\x03\x04"
_FIRST_NAME_OFFSET = 30
_ENCRYPTED = 1
UNREADABLE_ZIP = (ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def is_bundle(path: Path) -> bool:
    """A zip file whose first member is the manifest. A capture that was zipped by hand has its checksums too."""
    try:
        with path.open("rb") as file:
            head = file.read(_FIRST_NAME_OFFSET + len(MANIFEST))
    except OSError:
        return False
    if not head.startswith(_SIGNATURE) or head[_FIRST_NAME_OFFSET:] != MANIFEST.encode():
        return False
    with suppress(*UNREADABLE_ZIP), zipfile.ZipFile(path) as archive:
        return CHECKSUMS not in archive.namelist()
    return True


def is_plain_member(member: zipfile.ZipInfo) -> bool:
    """zipfile can bound what a read expands to only for these."""
    return not member.flag_bits & _ENCRYPTED and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def write_bundle(parts: Sequence[Part], path: Path, about: str = "") -> None:
    from hipscope.tracer.storage.plain_arrow import write_plain

    with tempfile.TemporaryDirectory(dir=path.parent) as scratch, zipfile.ZipFile(path, "w") as archive:
        capture = Path(scratch)
        write_capture(parts, capture, about)
        for file in [capture / MANIFEST, *sorted(capture.glob("part-*/*"))]:
            is_table = file.suffix == ".arrow"
            stored_as = file.with_suffix(".arrows") if is_table else file
            # A member made by hand has no owner's time or mode.
            member = zipfile.ZipInfo(stored_as.relative_to(capture).as_posix())
            member.compress_type = zipfile.ZIP_STORED if file.suffix == ".zst" else zipfile.ZIP_DEFLATED
            member.external_attr = 0o644 << 16
            with archive.open(member, "w", force_zip64=True) as target, file.open("rb") as source:
                (write_plain if is_table else shutil.copyfileobj)(source, target)
    with zipfile.ZipFile(path) as archive:
        try:
            _check_members(archive.infolist(), path.stat().st_size)
        except ValueError as error:
            raise HipscopeError(
                f"This run is beyond the limits of a bundle ({error}). Save it with `hipscope import` instead."
            ) from error


def read_bundle(path: Path, name: str, folder: Path) -> Capture:
    """Unpacks into the empty `folder`. `name` is what messages call the bundle."""
    try:
        _unpack(path, name, folder)
        return read_capture(folder, name=name)
    except UNREADABLE_ZIP as error:
        raise HipscopeError(f"The bundle {name} is damaged or unsafe: {error}. Ask for it again.") from error
    except HipscopeError as error:
        raise HipscopeError(str(error).replace(str(folder), name)) from error


def _unpack(path: Path, name: str, folder: Path) -> None:
    from hipscope.tracer.storage.plain_arrow import rewrite_checked

    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        _check_members(members, path.stat().st_size)
        needed_bytes = sum(member.file_size for member in members)
        if needed_bytes > shutil.disk_usage(folder).free:
            raise HipscopeError(f"{name} unpacks to {needed_bytes >> 20:,} MiB. Set TMPDIR to a folder with room.")
        for member in members:
            file = folder / member.filename
            file.parent.mkdir(exist_ok=True)
            # zipfile stops at the stated size, and whatever a member's mode says, this makes a plain file.
            with archive.open(member) as source, file.open("xb") as target:
                shutil.copyfileobj(source, target)
            if file.suffix == ".arrows":
                rewrite_checked(file, file.with_suffix(".arrow"))
                file.unlink()


def _check_members(members: Sequence[zipfile.ZipInfo], size_bytes: int) -> None:
    if len(members) > MOST_MEMBERS:
        raise ValueError(f"it has over {MOST_MEMBERS:,} members")
    if len({member.filename for member in members}) < len(members):
        raise ValueError("two members have one name")
    for member in members:
        is_manifest = member.filename == MANIFEST
        if not is_manifest and not _MEMBER.fullmatch(member.filename):
            raise ValueError(f"{member.filename[:80]!r} is no name of a bundle's member")
        if not is_plain_member(member):
            raise ValueError(f"{member.filename} is encrypted, or packed in another way than deflate")
        if member.file_size > (LARGEST_MANIFEST_BYTES if is_manifest else LARGEST_MEMBER_BYTES):
            raise ValueError(f"{member.filename} is too large")
        if member.header_offset < 0:
            raise ValueError("its beginning is missing")
    if sum(member.file_size for member in members) > BUNDLE.most_bytes(size_bytes):
        raise ValueError(f"it expands to over {BUNDLE.times} times its size")
