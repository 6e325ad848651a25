"""Writes Tensile launches as `TENSILE_DB=0x40` and the HIP log print them. The layouts are those of real recordings."""

import struct
from dataclasses import dataclass, replace

from tests.support.hiplog import STACK

MBSK = "CustomGSUs_Cijk_Ailk_Bljk_HSS_BH_Bias_AS_SAV_MT64x16x64_MI16x16x1_Freesize_2stage_gfx942"
SHORTNAME = "Custom_Cijk_Ailk_Bljk_F8NH_HHS_BH_Bias_AS_SAB_SAV_shortname{}_gfx942"
LITE = "Cijk_Ailk_Bljk_HSS_BH_Bias_HA_S_SAV_UserArgs_MT64x16x64_MI16x16x1_SN_{}_WG64_4_1"
CLASSIC = "Cijk_Ailk_Bljk_SB_MT64x32x16_MI16x16x4x1_SN_{}_KLA_WG16_16_1"
A, B, C, D, WORKSPACE, SYNCHRONIZER = (0x7F2000000000 + (index << 32) for index in range(6))
ONE = 0x3F800000

# A dump's name for an argument, then a custom call's and the code object's.
_SPELLINGS = {
    **{f"size_{i}": (f"SizeFree{i}", f"SizesFree{i}") for i in range(3)},
    "size_3": ("SizeSum", "SizesSum0"),
    **{x: (f"Address{x[-1].upper()}", x[-1].upper()) for x in ("d", "ws_d", "c", "ws_c", "a", "b")},
    **{f"stride{x}{i + 1}": (f"Stride{x}{i}", f"stride{x}{i}") for x in "DCAB" for i in range(2)},
    "gemm_count": ("gemm_count", "Gemm info"),
    "internalArgs": ("TensileInternalArg0", "kernel info0"),
    "internalArgs1": ("TensileInternalArg1", "kernel info1"),
    "numWorkGroups": ("NumWorkGroups", "numWG"),
    "dstD": ("AddressTD", "dstD"),
    "problemNumGroupTiles0": ("", "NumWorkGroups0"),
    "problemNumGroupTiles1": ("", "NumWorkGroups1"),
}


def _is_pointer(value):
    return value >= 1 << 40


@dataclass(frozen=True)
class Kernel:
    name: str
    groups: tuple[int, int, int]
    arguments: dict[str, int]
    tile: tuple[int, int] = (64, 16)

    def on(self, *groups):
        return replace(self, groups=groups)

    def having(self, **arguments):
        return replace(self, arguments=self.arguments | arguments)

    def dump(self, form="plain"):
        """`form` is `plain`, or `custom` for the one with `Num work groups`."""
        x, y, z = self.groups
        lines = [f"Kernel {self.name}", f" l(256, 1, 1) x g({x}, {y}, {z}) = ({x * 256}, {y}, {z})"]
        if form == "custom":
            tiles = f"Macrotile: {self.tile[0]}, {self.tile[1]}, 64", f"Tiles: {x}, 1, 1"
            head = ["Wavefront size: 64", "Threads: 256, 1, 1", "Work group size: 256, 1, 1", *tiles]
            lines = [*head, f"Num work groups: {x}, {y}, {z}", "Custom call arguments:", *lines]
        return "\n".join(lines) + "\n" + argument_lines(self.arguments, form)

    def launch(self, log, stream=0, arguments=True, status="hipSuccess"):
        x, y, z = self.groups
        shape = x * 256, y, z, 256, 1, 1
        nulls = "char array:<null>", STACK, "event:0", "event:0", 0
        log.enter("hipExtModuleLaunchKernel", "0x55b12ad49650", *shape, 0, log.handle("stream", stream), *nulls)
        for index, (name, value) in enumerate(self.arguments.items() if arguments else ()):
            label = _SPELLINGS.get(name, (name, name))[1] if "_MT" in self.name or "Custom" in self.name else ""
            log.say(f"Arg{index}:  {label} = " + (f"ptr:{value:#x}" if _is_pointer(value) else f"val:{value}"))
        if status == "hipSuccess":
            log.kernel(self.name)
        log.leave("hipExtModuleLaunchKernel", status)


def argument_lines(arguments, form="plain"):
    text, offset = "", 0
    for name, value in arguments.items():
        data = struct.pack("<Q" if _is_pointer(value) else "<I", value)
        label = _SPELLINGS.get(name, (name,))[0] if form == "custom" else name
        shown = f"{value:#x}" if _is_pointer(value) else value
        text += f"[{offset}..{offset + len(data) - 1}] {label}: {data.hex(' ')} ({shown})\n"
        offset += len(data)
    return text


def _sizes(m, n, k, batch=1):
    return {"size_0": m, "size_1": n, "size_2": batch, "size_3": k}


def _strides(m, n, k, ldc=None, ldd=None):
    shapes = {"D": (ldd or m, n), "C": (ldc or m, n), "A": (m, k), "B": (k, n)}
    return {f"stride{x}{i}": ld * columns ** (i - 1) for x, (ld, columns) in shapes.items() for i in (1, 2)}


def legacy(name=MBSK, m=4096, n=16, k=2048, packed=0x110, groups=(64, 16, 1), tile=(64, 16), **leading):
    """A hand-written kernel with no header."""
    pointers = {"ws_d": WORKSPACE, "c": C, "a": A, "b": B}
    last = {"dstD": D, "Synchronizer": SYNCHRONIZER} if name == MBSK else {}
    scalars = {"alpha": ONE, "beta": 0, "internalArgs": packed}
    return Kernel(name, groups, _sizes(m, n, k) | pointers | _strides(m, n, k, **leading) | scalars | last, tile)


def lite(m=256, n=32, k=4096, batch=1, slices=1, tokens="GSUAMB_SK0"):
    groups = -(-m // 64) * -(-n // 16) * batch * slices
    header = {"gemm_count": 1, "internalArgs": 0x1040000 | slices, "internalArgs1": 0x1A010008, "numWorkGroups": groups}
    pointers = ({"ws_d": WORKSPACE, "ws_c": WORKSPACE} if slices > 1 else {"d": D, "c": C}) | {"a": A, "b": B}
    body = _sizes(m, n, k, batch) | pointers | _strides(m, n, k) | {"alpha": ONE, "beta": 0}
    return Kernel(LITE.format(tokens), (groups, 1, 1), header | body)


def classic(m=256, n=64, k=512, batch=1, slices=1, tokens="PK0"):
    x, y = -(-m // 64), -(-n // 32)
    pointers = ({"ws_d": WORKSPACE, "ws_c": WORKSPACE} if slices > 1 else {"d": D, "c": C}) | {"a": A, "b": B}
    body = pointers | {"alpha": ONE, "beta": 0} | _strides(m, n, k) | _sizes(m, n, k, batch)
    tiles = {"problemNumGroupTiles0": x, "problemNumGroupTiles1": y}
    return Kernel(CLASSIC.format(f"GSU{slices}_GSUAMB_{tokens}"), (x, y * slices, batch), body | tiles)


def reduction(m, n, slices, batch=1):
    strides = {f"stride{x}{i}": m * n ** (i - 1) for x in "DWC" for i in (1, 2)}
    sizes = {"size_0": m, "size_1": n, "size_2": batch, "gsu": slices}
    arguments = {"D": D, "WS": WORKSPACE, "C": C, "alpha": ONE, "beta": 0} | strides | sizes
    return Kernel(f"Cijk_S_PostGSU{slices}_VW4", (-(-m * n * batch // 1024), 1, 1), arguments)


def matmul_line(m, n, k, workspace_bytes=0):
    """The trace line of `HIPBLASLT_LOG_LEVEL=2`."""
    matrices = {"A": (A, "16F", m, k), "B": (B, "16F", k, n), "C": (C, "32F", m, n), "D": (D, "32F", m, n)}
    described = " ".join(
        f"{x}={at:#x} {x}desc=[type=R_{kind} rows={rows} cols={columns} ld={rows}]"
        for x, (at, kind, rows, columns) in matrices.items()
    )
    return (
        f"[2026-12-25 08:24:41][HIPBLASLT][4242][Trace][rocblaslt_matmul] {described} "
        "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transA=OP_N transB=OP_N epilogue=EPILOGUE_DEFAULT] "
        f"workSpace={WORKSPACE:#x} workSpaceSizeInBytes={workspace_bytes} alpha=1 beta=0 stream=0x55b12a5eab60 "
    )
