"""Finds ROCm's error texts in a program's output, and tells a HIP program that speaks of CUDA from a CUDA one."""

import polars as pl

from hipscope.tracer.rocm.notices import CUDA_WORDING

_SIGNS_OF_AMD = r"Radeon|AMD Instinct|gfx[0-9]{2}[0-9a-f]|TORCH_USE_HIP_DSA|AMD_SERIALIZE_KERNEL|libamdhip64|\+rocm"
_SIGNS_OF_NVIDIA = (
    r"NVIDIA (?:GeForce|RTX|[A-Z]{1,2}\d)|GeForce [GR]TX|Tesla [A-Z]\d|NVIDIA-SMI|NVRM: Xid|library=(?:cuda|CUDA) "
    r"|found \d+ CUDA devices|TORCH_USE_CUDA_DSA|cudaError[A-Z]\w+|libcudart|libcublas|CUDA_ERROR_\w+"
)


def for_polars(pattern: str) -> str:
    """A Unicode word boundary takes polars off its fast engine on lines that are not ASCII, such as progress bars."""
    return pattern.replace(r"\b", r"(?-u:\b)")


class Vendor:
    """Whose GPU a file tells of, while it has no line that only ROCm prints."""

    def __init__(self) -> None:
        self._seen: dict[str, str] = {}

    def read(self, texts: pl.Series) -> None:
        for sign in {CUDA_WORDING, _SIGNS_OF_AMD, _SIGNS_OF_NVIDIA} - set(self._seen):
            if len(lines := texts.filter(texts.str.contains(for_polars(sign))).head(1)):
                self._seen[sign] = lines.str.extract(sign, 0).item()

    @property
    def sign_of_nvidia(self) -> str | None:
        return None if _SIGNS_OF_AMD in self._seen else self._seen.get(_SIGNS_OF_NVIDIA)

    @property
    def may_tell_of_hip(self) -> bool:
        return CUDA_WORDING in self._seen and not self.sign_of_nvidia
