"""The targets of a process's GPUs, and what to do when a library lacks one."""

import re
from collections.abc import Sequence

from hipscope.tracer.model.failures.gpus import printed_targets
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.targets import SMALL_INTEGRATED, named_in
from hipscope.tracer.tables.events import DEVICES

# Families whose members run one member's code, and how HSA_OVERRIDE_GFX_VERSION spells that member.
_STAND_INS = {
    r"gfx103[1-6]": ("gfx1030", "10.3.0"),
    r"gfx110[1-3]": ("gfx1100", "11.0.0"),
    r"gfx90[29c]": ("gfx900", "9.0.0"),
}


def of_devices(run: Run, process: int) -> list[str]:
    devices = run.recorded(DEVICES).filter(process=process).collect()
    return named_in(devices["arch"].drop_nulls()) or printed_targets(run)


def workarounds(wanted: str | None, shipped: Sequence[str]) -> str:
    """`shipped` is empty if it is unknown."""
    ways = []
    if wanted in SMALL_INTEGRATED:
        ways.append(f"{wanted} is an integrated GPU: if there is another, choose that with ROCR_VISIBLE_DEVICES.")
    for family, (stand_in, version) in _STAND_INS.items():
        if re.fullmatch(family, wanted or "") and (stand_in in shipped or not shipped):
            ways.append(
                f"HSA_OVERRIDE_GFX_VERSION={version} runs the code for {stand_in}, which is of the same family."
            )
    return " ".join(ways)
