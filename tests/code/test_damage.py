"""Code from strangers gives a result or a reason, never another error."""

import os
import random
import struct
import zlib
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from hipscope.tracer.rocm.code.execution.budget import Budget
from hipscope.tracer.rocm.code.execution.launches import Part, launch_of
from hipscope.tracer.rocm.code.execution.program import Program
from hipscope.tracer.rocm.code.extraction import Extractor
from hipscope.tracer.rocm.code.files.bundles import code_objects
from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.rocm.code.files.disassembler import Disassembler, NoDisassembler
from hipscope.tracer.rocm.code.kernel import UnreadableCode
from hipscope.tracer.rocm.code.running import footprints

SAMPLE = Path(__file__).with_name("sample.co")
ROUNDS = int(os.environ.get("CODE_ROUNDS", 120))


@pytest.fixture(scope="module")
def disassembler():
    with closing(Disassembler()) as own:
        try:
            own.instructions("gfx90a", bytes(4))
        except NoDisassembler as error:
            pytest.skip(str(error))
        yield own


def kernels_in(path, disassembler):
    for image in code_objects(path):
        code = CodeObject(image)
        yield from map(Extractor(code, disassembler).kernel, code.symbols)


def run(code):
    launch = launch_of(code, dict.fromkeys(range(8), struct.pack("<4q", 1 << 40, 1 << 41, 9, 9)), (2, 1, 1), (64, 1, 1))
    return footprints(Program(code), [Part(launch, launch.corners)], Budget(20_000))[0]


def bundled(image):
    target = b"hipv4-amdgcn-amd-amdhsa--gfx90a"
    return (b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 256, len(image), len(target)) + target).ljust(
        256, b"\0"
    ) + image


def compressed(bundle, claimed_bytes=None):
    packed = zlib.compress(bundle)
    return struct.pack("<4sHHQQ8x", b"CCOB", 3, 0, 32 + len(packed), claimed_bytes or len(bundle)) + packed


def test_names_and_lines_come_from_debug_information(disassembler):
    (code,) = kernels_in(SAMPLE, disassembler)
    assert [(one.name, one.type) for one in code.interface.explicit_arguments] == [("fields", "Fields"), ("n", "int")]
    assert [(one.name, one.type) for one in code.members.values()] == [
        ("fields.in", "float const*"),
        ("fields.out", "float*"),
    ]
    assert {point.line for point in code.points.values()} == {"sample.cpp:8"}


def test_bundles_are_read_one_after_another(tmp_path):
    image = SAMPLE.read_bytes()
    (tmp_path / "two").write_bytes(bundled(image) + bytes(100) + compressed(bundled(image)))
    assert list(code_objects(tmp_path / "two")) == [image, image]


def test_a_bundle_that_would_fill_the_memory_is_refused(tmp_path):
    (tmp_path / "bomb").write_bytes(compressed(b"x", claimed_bytes=1 << 40))
    with pytest.raises(UnreadableCode, match="impossible size"):
        list(code_objects(tmp_path / "bomb"))


def test_an_unknown_target_is_refused(disassembler):
    image = bytearray(SAMPLE.read_bytes())
    image[48] = 0xEE
    code = CodeObject(bytes(image))
    with pytest.raises(UnreadableCode, match="kind of GPU is not known"):
        Extractor(code, disassembler).kernel(code.symbols[0])


def test_damaged_files(disassembler, tmp_path):
    image, chance, read = SAMPLE.read_bytes(), random.Random(1), 0
    code = CodeObject(image).elf.get_section_by_name(".text")["sh_offset"]
    for _ in range(ROUNDS):
        data = bytearray(chance.choice([image, image, bundled(image), compressed(bundled(image))]))
        first, width = chance.choice([(0, len(data)), (0, 64), (code, 128)])
        for _ in range(chance.choice([1, 3, 20])):
            data[(first + chance.randrange(width)) % len(data)] = chance.choice([0, 255, chance.randrange(256)])
        (tmp_path / "damaged").write_bytes(data[: chance.choice([None] * 9 + [chance.randrange(len(data))])])
        with suppress(UnreadableCode):
            read += len([run(one) for one in kernels_in(tmp_path / "damaged", disassembler)])
    assert 0 < read < ROUNDS


def test_damaged_listings(disassembler):
    (code,) = kernels_in(SAMPLE, disassembler)
    chance, gaps = random.Random(2), set()
    for _ in range(3 * ROUNDS):
        words = code.listing.split(" ")
        for _ in range(chance.choice([1, 2, 5])):
            words[chance.randrange(len(words))] = chance.choice([*words, "", "v[0:999],", "-1", "s_swappc_b64", "::"])
        gaps.add(run(replace(code, listing=" ".join(words))).gap)
    assert {"", "an instruction has operands that make no sense"} <= gaps
