"""Blanks what given kernels do not need of a code object. It still loads, and packs into far less."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.rocm.code.files.damage import reading

_Image = NDArray[np.uint8]
_SYMBOL_BYTES, _SYMBOL_KIND_AT = 24, 4
_FLAGS, _SIZE = slice(8, 16), slice(32, 40)
"""In a section's header."""


def trimmed(code: CodeObject, symbols: Collection[str]) -> bytes:
    """Without the other kernels' instructions, debug information and labels. Nothing moves."""
    image = np.frombuffer(code.image, np.uint8).copy()
    with reading("its code object"):
        _blank_other_kernels(image, code, symbols)
        for index, section in enumerate(code.elf.iter_sections()):
            contents = image[section["sh_offset"] :][: section["sh_size"]]
            if section.name.startswith(".debug_"):
                header = image[code.elf["e_shoff"] + index * code.elf["e_shentsize"] :]
                contents[:] = header[_FLAGS] = header[_SIZE] = 0
            elif section.name == ".symtab":  # ROCr loads by this table. A local symbol without a type is a label
                entries = contents.reshape(-1, _SYMBOL_BYTES)
                entries[entries[:, _SYMBOL_KIND_AT] == 0] = 0
    return image.tobytes()


def _blank_other_kernels(image: _Image, code: CodeObject, symbols: Collection[str]) -> None:
    """A kernel written in assembly may state no size. It reaches to the next symbol."""
    text = code.elf.get_section_by_name(".text")
    shift, end = text["sh_offset"] - text["sh_addr"], text["sh_addr"] + text["sh_size"]
    kept = {code.exported[symbol].start for symbol in symbols}
    starts = sorted({place.start for place in code.exported.values() if text["sh_addr"] <= place.start < end})
    following = dict(pairwise([*starts, end]))
    for name, place in code.exported.items():
        if f"{name}.kd" in code.exported and place.start in following and place.start not in kept:
            image[place.start + shift : (place.stop if place else following[place.start]) + shift] = 0
