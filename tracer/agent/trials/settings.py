"""The settings of the machine that most often turn out to be the cause: IOMMU mode, overrides and firmware."""

import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hipscope.tracer.agent.doctor import Diagnosis
from hipscope.tracer.base.prose import listed, sentences
from hipscope.tracer.rocm.targets import OVERRIDE, is_foreign, target_of, target_of_override

SYSFS = Path("/sys")
_OVERRIDING = ("HSA_OVERRIDE_", "HSA_ENABLE_SDMA", "HSA_XNACK", "HSA_CU_MASK", "HSA_FORCE_FINE_GRAIN_PCIE")
_IOMMU_MODES = {"identity": "passthrough", "DMA": "translated", "DMA-FQ": "translated"}


@dataclass(frozen=True)
class _Gpu:
    """As the driver shows it, whatever the runtime is told to believe."""

    target: str
    iommu: str
    firmware: dict[str, int]


def read_settings() -> Iterator[Diagnosis]:
    gpus = list(_gpus())
    yield _iommu(gpus)
    yield _overrides(gpus)
    yield _firmware(gpus)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _gpus() -> Iterator[_Gpu]:
    for node in sorted(SYSFS.glob("class/kfd/kfd/topology/nodes/[0-9]*"), key=lambda node: int(node.name)):
        facts = {name: int(value) for name, value in map(str.split, _text(node / "properties").splitlines())}
        if version := facts.get("gfx_target_version"):
            device = SYSFS / f"class/drm/renderD{facts['drm_render_minor']}/device"
            scheduler = int(_text(device / "fw_version/mes_fw_version") or "0", 16)
            yield _Gpu(
                target_of(version // 10_000, version // 100 % 100, version % 100),
                _IOMMU_MODES.get(_text(device / "iommu_group/type"), "off" if device.exists() else "unknown"),
                {"MES": scheduler, "MEC": facts.get("fw_version", 0), "SDMA": facts.get("sdma_fw_version", 0)},
            )


def _iommu(gpus: list[_Gpu]) -> Diagnosis:
    modes = [gpu.iommu for gpu in gpus] or ["unknown"]
    may_break = len(gpus) > 1 and "translated" in modes
    advice = "Copies between GPUs may then fail or hang. iommu=pt on the kernel's command line avoids that."
    return Diagnosis("IOMMU", None, sentences(f"{listed(modes).capitalize()}.", advice if may_break else None))


def _overrides(gpus: list[_Gpu]) -> Diagnosis:
    names = sorted(name for name in os.environ if name.startswith(_OVERRIDING) or name.endswith("_VISIBLE_DEVICES"))
    stated = " ".join(f"{name}={os.environ[name]}" for name in names) or "None."
    wanted = target_of_override(os.environ.get(OVERRIDE, ""))
    if wanted and gpus and all(is_foreign(wanted, gpu.target) for gpu in gpus):
        real = listed(gpu.target for gpu in gpus)
        return Diagnosis("Overrides", False, f"{stated} ({real} cannot run code for {wanted}. Unset {OVERRIDE}.)")
    return Diagnosis("Overrides", None, stated)


def _firmware(gpus: list[_Gpu]) -> Diagnosis:
    versions = (
        f"{gpu.target}: " + ", ".join(f"{name} {version:#x}" for name, version in gpu.firmware.items() if version)
        for gpu in gpus
    )
    saves_waves = _text(SYSFS / "module/amdgpu/parameters/cwsr_enable")
    driver = f"Linux {platform.release()}" + (f", cwsr_enable={saves_waves}" if saves_waves else "")
    return Diagnosis("Firmware", None, "; ".join([*dict.fromkeys(versions), driver]))
