"""Run as a program, with the path of libamd_comgr or of an LLVM library. It imports nothing of hipscope's.

It reads `[target, hex]` from each line, and answers with the `[size, text]` of the instructions up to the first that
ends a run of code. A size of 0 stands for bytes that are no instruction.
"""

import ctypes
import json
import sys
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache

Decode = Callable[[bytes], tuple[int, str]]
_LONGEST_INSTRUCTION_BYTES = 20
_EXEC, _VCC = 126, 106


def _through_comgr(library: ctypes.CDLL, target: str) -> Decode:
    given, printed = [b""], [b""]

    def read(start: int, to: int, size: int, _: object) -> int:
        part = given[0][start : start + size]
        ctypes.memmove(to, part, len(part))
        return len(part)

    callbacks = (
        CFUNCTYPE(c_uint64, c_uint64, c_void_p, c_uint64, c_void_p)(read),
        CFUNCTYPE(None, c_char_p, c_void_p)(lambda text, _: printed.__setitem__(0, text)),
        CFUNCTYPE(None, c_uint64, c_void_p)(lambda *_: None),
    )
    info, size = c_uint64(), c_uint64()
    if library.amd_comgr_create_disassembly_info(
        f"amdgcn-amd-amdhsa--{target}".encode(), *callbacks, ctypes.byref(info)
    ):
        return lambda _: (0, "")

    def decode(code: bytes, _kept_alive: object = callbacks) -> tuple[int, str]:
        given[0] = code
        failed = library.amd_comgr_disassemble_instruction(info, c_uint64(0), None, ctypes.byref(size))
        return (0, "") if failed else (size.value, printed[0].decode(errors="replace"))

    return decode


def _through_llvm(library: ctypes.CDLL, target: str) -> Decode:
    for part in ("TargetInfo", "TargetMC", "Disassembler"):
        library[f"LLVMInitializeAMDGPU{part}"]()
    create, disassemble = library.LLVMCreateDisasmCPU, library.LLVMDisasmInstruction
    create.restype, create.argtypes = c_void_p, (c_char_p, c_char_p, c_void_p, c_int, c_void_p, c_void_p)
    disassemble.restype, disassemble.argtypes = c_size_t, (c_void_p, c_char_p, c_uint64, c_uint64, c_void_p, c_size_t)
    context = create(b"amdgcn-amd-amdhsa", target.encode(), None, 0, None, None)
    text = ctypes.create_string_buffer(512)
    return lambda code: (disassemble(context, code, len(code), 0, text, len(text)), text.value.decode(errors="replace"))


def _decode_old_compare(decode: Decode, code: bytes) -> tuple[int, str]:
    """LLVM 21 refuses a `v_cmpx` that also writes scalar registers, which Tensile emits."""
    size, text = decode(bytes([_EXEC]) + code[1:])
    if "v_cmpx" not in text or " exec," not in text or code[0] > _VCC:
        return 0, ""
    return size, text.replace(" exec,", " vcc," if code[0] == _VCC else f" s[{code[0]}:{code[0] + 1}],")


def _instructions(decode: Decode, code: bytes) -> Iterator[tuple[int, str]]:
    start = 0
    while start < len(code):
        ahead = code[start : start + _LONGEST_INSTRUCTION_BYTES]
        size, text = decode(ahead)
        if not size and start and len(ahead) < _LONGEST_INSTRUCTION_BYTES:  # the request cuts it
            return
        if not size:
            size, text = _decode_old_compare(decode, ahead)
        text = text.partition(";")[0].strip()
        yield size, text
        if not size or text.startswith(("s_endpgm", "s_setpc", "s_branch", "s_trap", "s_code_end")):
            return
        start += size


def main(path: str) -> None:
    library = ctypes.CDLL(path)
    through = _through_comgr if hasattr(library, "amd_comgr_disassemble_instruction") else _through_llvm
    decoder = cache(lambda target: through(library, target))
    print(flush=True)
    for line in sys.stdin:
        target, code = json.loads(line)
        print(json.dumps(list(_instructions(decoder(target), bytes.fromhex(code)))), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
