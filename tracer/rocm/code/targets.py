"""The GPUs whose code can be read, and how they differ."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    packs_thread_ids: bool
    """A thread's x, y and z are in one register, 10 bits each."""
    clears_high_half: bool = False
    """A 16-bit result zeroes the rest of its register."""
    has_group_ids_in_trap_registers: bool = False


_GCN = Family(packs_thread_ids=False, clears_high_half=True)
_CDNA = Family(packs_thread_ids=True, clears_high_half=True)
_RDNA2 = Family(packs_thread_ids=False)
_RDNA3 = Family(packs_thread_ids=True)
_RDNA4 = Family(packs_thread_ids=True, has_group_ids_in_trap_registers=True)

# The numbers are those in an ELF header's flags.
_MACHINES = {
    _GCN: {0x2C: "gfx900", 0x2F: "gfx906", 0x30: "gfx908", 0x51: "gfx9-generic"},
    _CDNA: {0x3F: "gfx90a", 0x4C: "gfx942", 0x4F: "gfx950", 0x5F: "gfx9-4-generic"},
    _RDNA2: {0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033", 0x3E: "gfx1034", 0x3D: "gfx1035"}
    | {0x45: "gfx1036", 0x53: "gfx10-3-generic"},
    _RDNA3: {0x41: "gfx1100", 0x46: "gfx1101", 0x47: "gfx1102", 0x44: "gfx1103", 0x43: "gfx1150", 0x4A: "gfx1151"}
    | {0x55: "gfx1152", 0x58: "gfx1153", 0x54: "gfx11-generic"},
    _RDNA4: {0x48: "gfx1200", 0x4E: "gfx1201", 0x59: "gfx12-generic"},
}
TARGETS = {number: name for names in _MACHINES.values() for number, name in names.items()}
FAMILIES = {name: family for family, names in _MACHINES.items() for name in names.values()}


def runs_on(target: str, gpu: str) -> bool:
    """`gpu` may have its features after a colon."""
    gpu = gpu.partition(":")[0]
    return target == gpu or (target.endswith("-generic") and FAMILIES[target] is FAMILIES.get(gpu))
