"""What may stay of a program's output: only words and phrases that are known to name nothing private."""

import re

import polars as pl

from hipscope.tracer.model.calls.gaps import TELLS_OF_GAP
from hipscope.tracer.model.failures.endings import TELLS_OF_ENDING
from hipscope.tracer.model.failures.gpus import TELLS_OF_GPUS
from hipscope.tracer.model.failures.library_calls import TELLS_OF_LIBRARY
from hipscope.tracer.model.failures.waves import TELLS_OF_WAVES
from hipscope.tracer.rocm.library_statuses import CUDA_LIBRARY_STATUS, LIBRARY_CALL, ROCM_LIBRARY_STATUS
from hipscope.tracer.rocm.notices import CUDA_WORDING, NOTICES, is_prose
from hipscope.tracer.rocm.statuses import HIP_MEANINGS

REMOVED = "[removed]"

# What rules read in lines that are not otherwise known to be ROCm's.
_TELLING = "|".join(
    (
        TELLS_OF_ENDING,
        TELLS_OF_GAP,
        TELLS_OF_GPUS,
        TELLS_OF_LIBRARY,
        TELLS_OF_WAVES,
        r"grid=\[[\d, ]+\], workgroup=\[[\d, ]+\]|(?:private|group)_seg_size=\d+",
        r"List of available TensileLibrary Files|/?TensileLibrary\w*gfx\w+\.\w+",
        r"\bgfx[0-9a-f]{3,4}\b",  # the end of a line that a pager wrapped
    )
)
# The names of ROCm's own things, and of kernels.
_NAMES = (
    r"(?:(?<=build failed\. Source: )|(?<=\), source file: ))\w+\.(?:cpp|cl|s)\b",  # of MIOpen's kernels
    LIBRARY_CALL,
    ROCM_LIBRARY_STATUS,
    CUDA_LIBRARY_STATUS,
    r"(?:_*hip(?:rtc)?[A-Z]|hip::[\w:]|HIP(?:RTC)?_ERROR_|HSA_STATUS_|hsa_|__amd_|MIOpen)[\w:]*",
    r"amdgcn-amd-amdhsa[\w:+-]*|TensileLibrary[\w.-]*|lib(?:amdhip64|hsa-runtime64)[\w.]*",
    r"(?:GPU|agent) node-\d+|wave_\d+|^#\d+",
    r"(?:Cijk_|_Z)\w+|Kernel Name: .*|(?:for kernel(?: :)?|kernel:) [^\s\]]+|kernel_code_entry=0x\w+ <.+>",
)
# The rest of ROCm's messages, and how programs say how grave a failure is.
_MORE_WORDS = """
    abort aborted addr address_error after all allocate allocated already aperture_violation arch assert_trap
    attempted available back be beyond binary build but cannot capacity compile could current ecc ecc_error exact
    exception expected falling fatal free gb gib hang hardware ignore ignored ignoring illegal_instruction index
    initialize k kb kib largest legal load m max may mb mem memory_violation mib n nccl nil on or params present
    privilege program read read-only reasons required respond resulted rocblas rocblaslt runtimeerror scratch
    search size supervisor tensile thrown total tried userwarning virtual warn write
"""
_NOTICE = re.compile(f"{NOTICES}|{CUDA_WORDING}")
# The notices' own words: without escapes, and with one letter for `[Ee]`.
_SPELLED_OUT = re.sub(r"\\[a-zA-Z]|\[([A-Za-z])[a-z]\]", lambda found: found[1] or " ", _NOTICE.pattern)
_WORDS = frozenset(re.findall(r"[a-z][\w-]*", " ".join((_SPELLED_OUT, *HIP_MEANINGS.values(), _MORE_WORDS)).lower()))

_TOKEN = re.compile(
    rf"(?<!\w)(?P<safe>{'|'.join((*_NAMES, _TELLING))})|(?P<number>(?:0x[0-9a-fA-F]+|\d+(?:\.\d+)?)(?![.-]?\w))"
    r"|\w+(?:[.-]\w+)*|[^\x00-\x7f]"
)
_PLACEHOLDER = "\0"


def telling_words(output: pl.Expr) -> pl.Expr:
    """Of a line of program output, only the fixed phrases that a rule reads."""
    return output.str.extract_all(_TELLING).list.join(" ").replace("", REMOVED)


def safe_words(line: str) -> str:
    """Of a line that tells of an error. A number stays if the word before it does."""
    if is_prose(line, _NOTICE):  # without its other words it would read as a report
        return REMOVED
    is_safe = False

    def kept(token: re.Match[str]) -> str:
        nonlocal is_safe
        is_safe = is_safe if token["number"] else bool(token["safe"]) or token[0].lower() in _WORDS
        return token[0] if is_safe else _PLACEHOLDER

    return re.sub(rf"{_PLACEHOLDER}(?:[^\w{_PLACEHOLDER}]*{_PLACEHOLDER})*", REMOVED, _TOKEN.sub(kept, line))
