"""Finds the code objects in a program, a library, an offload bundle or a bare code object."""

import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from hipscope.tracer.base.expansion import OFFLOAD_BUNDLE
from hipscope.tracer.base.zstd import zstd
from hipscope.tracer.rocm.code.files.damage import reading
from hipscope.tracer.rocm.code.kernel import UnreadableCode

_ELF, _BUNDLE, _COMPRESSED = b"\x7fELF", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_START = re.compile(rb"\0*(%b|%b)" % (_BUNDLE, _COMPRESSED))
_SIZES_BY_VERSION = {2: "<8xII8x", 3: "<8xQQ8x"}
_MOST_TARGETS = 256


def code_objects(path: Path) -> Iterator[bytes]:
    """Their ELF images, for every target."""
    with path.open("rb") as file, reading("it"):
        is_elf = file.read(len(_ELF)) == _ELF
        file.seek(0)
        if not is_elf:
            yield from _in_bundles(file.read())
        elif (elf := ELFFile(file))["e_machine"] == "EM_AMDGPU":
            file.seek(0)
            yield file.read()
        elif section := elf.get_section_by_name(".hip_fatbin"):
            file.seek(section["sh_offset"])
            yield from _in_bundles(file.read(min(section["sh_size"], path.stat().st_size)))


def _in_bundles(data: bytes) -> Iterator[bytes]:
    """There is one for each translation unit, with zeros between them."""
    end = 0
    while found := _START.match(data, end):
        start = found.start(1)
        if found[1] == _COMPRESSED:
            unpacked, size_bytes = _unpacked(data, start)
            yield from _images(unpacked, _entries(unpacked, 0))
            end = start + size_bytes
        else:
            entries = _entries(data, start)
            yield from _images(data, entries)
            end = max([found.end(), *(entry.stop for entry in entries)])


def _unpacked(data: bytes, start: int) -> tuple[bytes, int]:
    version, method = struct.unpack_from("<4xHH", data, start)
    if version not in _SIZES_BY_VERSION:
        raise UnreadableCode(f"it has a compressed bundle of version {version}")
    header = struct.Struct(_SIZES_BY_VERSION[version])
    size_bytes, unpacked_bytes = header.unpack_from(data, start)
    most_bytes = OFFLOAD_BUNDLE.most_bytes(size_bytes)
    if not header.size < size_bytes <= len(data) - start or not 0 < unpacked_bytes <= most_bytes:
        raise UnreadableCode("a compressed bundle in it claims an impossible size")
    unpacker = zstd.ZstdDecompressor() if method else zlib.decompressobj()
    return unpacker.decompress(data[start + header.size : start + size_bytes], unpacked_bytes), size_bytes


def _entries(data: bytes, start: int) -> list[slice]:
    (count,) = struct.unpack_from("<Q", data, start + len(_BUNDLE))
    at, found = start + len(_BUNDLE) + 8, []
    for _ in range(min(count, _MOST_TARGETS)):
        offset, size_bytes, name_bytes = struct.unpack_from("<QQQ", data, at)
        if start + offset + size_bytes > len(data):
            raise UnreadableCode("a bundle in it is cut short")
        found.append(slice(start + offset, start + offset + size_bytes))
        at += 24 + name_bytes
    return found


def _images(data: bytes, entries: list[slice]) -> Iterator[bytes]:
    return (data[entry] for entry in entries if data.startswith(_ELF, entry.start, entry.stop))
