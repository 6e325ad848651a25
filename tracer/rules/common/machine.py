"""Causes that lie in how the machine is set up, and so come before anything in the program."""

from dataclasses import replace

from hipscope.tracer.base.findings import Confidence, Finding, Reference, lasting_key
from hipscope.tracer.base.prose import listed, sentences
from hipscope.tracer.model.failures.gpus import override
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.targets import OVERRIDE
from hipscope.tracer.rules.common import failing

FIRMWARE_FIX = (
    "Start with the driver and the MES firmware, whose versions `hipscope doctor --test` shows. Update the kernel and "
    "linux-firmware, or go back to the last pair that worked. amdgpu.cwsr_enable=0 on the kernel's command line has "
    "stopped some of these hangs."
)
BAD_FIRMWARE = Reference(
    "MES firmware 0x83 makes the GPU hang or fault",
    "https://github.com/ROCm/ROCm/issues/5724",
    affected="Strix Halo (gfx1151) with linux-firmware of November 2025",
    fixed="by going back to MES 0x80; cwsr_enable does not help there",
)


def with_override(run: Run, finding: Finding) -> Finding:
    """For a failure that code in the wrong instruction set can cause. The finding stays the same one to a baseline."""
    told = override(run)
    if told is None or (told.gpus and not told.is_foreign):
        return finding
    setting = f"{OVERRIDE}={told.version}"
    if not told.gpus:
        doubt = f"The run has {setting}: if the GPU is not of {told.target}'s family, that is the cause."
        return replace(finding, explanation=sentences(finding.explanation, doubt))
    real = listed(gpu.name for gpu in told.gpus)
    return replace(
        finding,
        confidence=Confidence.LIKELY,
        title=f"{finding.title}, with {real} overridden to {told.target}",
        explanation=sentences(
            f"The GPU is {real}, and {setting} makes it run code for {told.target}, which is in another instruction "
            "set. Any kernel may then fail, fault or hang, however right it is.",
            finding.explanation,
        ),
        fix=f"Unset {OVERRIDE} and install a build for this GPU, or set it to a target of this GPU's own family.",
        evidence=(
            *failing.cited_events("the override", told.event),
            *failing.cited_events("the real GPU", told.gpus[0].event),
            *finding.evidence,
        ),
        key=lasting_key(finding.key, finding.title),
        reproduce=None,
    )
