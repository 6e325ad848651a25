"""ROCm's error texts that have no log prefix. They appear with logging off, and the rules read them in `messages`."""

import re

from hipscope.tracer.rocm.library_statuses import CUDA_LIBRARY_STATUS, ROCM_LIBRARY_STATUS

MEMORY_FAULT = r"[Mm]emory access fault (?:by|at) GPU"
"""ROCr, its debug agents and OpenMP's offloading runtime each word it a little differently."""
STOPPED_WAVE = r"^\s*wave_\d+: pc=0x\w+ .*stopped, reason: "
"""The first line of the debug agent's report on a wave."""
SCHEDULER_STUCK = r"MES(?:\(\d\))? (?:failed to respon|ring buffer is full|might be in unrecoverable state)"
GPU_RESET = (
    r"amdgpu.*(?:GPU reset begin|ring \S+ timeout)|qcm fence wait loop timeout|[Qq]ueue preemption (?:time ?out|failed)"
)
MIOPEN_ERROR = r"MIOpen Error: |MIOpen(?:\(\w+\))?: Error \[|Code object build failed\. Source: "
DRIVER_EXHAUSTED = r"amdgpu.*(?:No more SDMA queue|DQM create queue .*ret -12|exceeds resident system memory limit)"
LOADING_CODE_FRAME = r" in hip::(?:FatBinaryInfo::(?:AddDevProgram|BuildProgram)|Function::getStatFunc)"
"""In a debugger's backtrace."""

_FROM_THE_RUNTIME = (
    MEMORY_FAULT,
    r"HW Exception by GPU",
    r"Memory critical error by agent",
    r"HSA_STATUS_ERROR",
    r"Device-side assertion",
    r"^\s*Kernel Name: ",
    r"undefined hidden symbol: __amd_",
    r"Unable to open /dev/kfd",
    r"\[\*\*\*rocr\*\*\*\]",  # ROCr's own lines at level 5, which have no level in their prefix
    r"ROCk module is NOT loaded",
    STOPPED_WAVE,
    r"^\s*Faulting page: 0x",
)
# People often paste a log line without its prefix.
_WITHOUT_THEIR_PREFIX = (
    r"Memory Fault Error",
    r"aborting with status: 0x",
    r"hostcall not supported",
    r"hsa_init failed",
    r"create blit kernels",
    r"are larger than launch bounds",
    r"Allocation failed : ",
    r"Cannot find CO in the bundle",
    r"No compatible code objects",
    r"is not compatible with the device ISA",
    r"AQL dispatch failed",
    r"printf buffer(?:!| ill formed)",
    r"Fail allocation (?:local|host) memory|Video memory allocation failed|Fail to reserve memory",
    r"Cannot find Symbol with name|Cannot create GlobalVar",
)
_FROM_THE_DRIVER = (r"amdgpu.*(?:page fault|in page starting at address)", GPU_RESET, SCHEDULER_STUCK, DRIVER_EXHAUSTED)
_FROM_LIBRARIES = (
    r"roc(?:BLAS|blas|blaslt) (?:error|warning|info)",
    r"not found in any loaded module",
    r"No hipBLASLt solution found",
    MIOPEN_ERROR,
)
# How programs and frameworks word a failed call.
_FROM_PROGRAMS = (
    r"\bhipError[A-Z]\w+",
    r"\bhipError_t\(\d+\)",
    r"\bHIP_ERROR_[A-Z]",
    r"\b(?:HIP|Hip|hip|ROCm|ROCM) (?:runtime )?(?:[Ee]rror|ERROR|failure)\b",
    r"Error \[HIP\]",
    r"\bhip[A-Z]\w+.* (?:failed|error)\b",
    r"HIP out of memory",
    r"No HIP GPUs are available",
    r"no ROCm-capable device",
    ROCM_LIBRARY_STATUS,
    r"found \d+ ROCm devices|library=(?:rocm|ROCm) ",  # how llama.cpp and ollama begin
    LOADING_CODE_FRAME,
    r"^#\d+ .* from \S*/lib(?:amdhip64|hsa-runtime64)\.so",
)

FROM_ROCM = "|".join((*_FROM_THE_RUNTIME, *_WITHOUT_THEIR_PREFIX, *_FROM_THE_DRIVER, *_FROM_LIBRARIES))
NOTICES = "|".join((FROM_ROCM, *_FROM_PROGRAMS))
CUDA_WORDING = rf"\b(?:CUDA|[Cc]uda) (?:runtime )?(?:[Ee]rror|failure)\b|CUDA out of memory|{CUDA_LIBRARY_STATUS}"
"""A program that was ported to HIP by renaming its calls still says these."""

_WORDS_OF_TALK = (
    r"we|you|your|my|our|anyone|someone|but|also|because|means?|seems?|usually|often|sometimes|always|maybe|probably"
    r"|similar|like|getting|saw|seen|seeing|thought|think|(?:this|that|it|there) (?:is|was|looks|happens)|it.s"
    r"|(?:is|was|not|into) an?(?! illegal)"
)
_TALK = re.compile(rf"^\s*#{{1,6}} |\?\s*$|\bI(?:\W(?:m|ve|d|ll)\b| [a-z])|(?i:\b(?:{_WORDS_OF_TALK})\b(?![-./]\w))")
_CLAUSE_END = re.compile(r"[:.;](?: |$)")
_SOURCE_CODE = re.compile(r"(?<=\w)\(.*\)|assertion `.*")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{6}")


def is_prose(text: str, notice: re.Pattern[str]) -> bool:
    """Whether a person only speaks of the notice. What follows a colon, or has an address, is taken for a quotation."""
    found = notice.search(text)
    if not found or _ADDRESS.search(text):
        return False
    before, after = text[: found.start()], text[found.start() :]
    is_inline_code = before.count("`") % 2 == 1 and "`" in after and re.search(r"[a-z] [a-z]+ `[^`]*$", before)
    clause = _CLAUSE_END.split(before)[-1] + _CLAUSE_END.split(after)[0]
    return bool(is_inline_code or _TALK.search(_SOURCE_CODE.sub("", clause)))


def packets_behind(text: str) -> int | None:
    """From a dispatch packet's line: how many earlier packets of its queue the GPU had not taken yet."""
    places = re.search(r"\brptr=(\d{1,18}), wptr=(\d{1,18})", text)
    return max(int(places[2]) - int(places[1]), 0) if places else None
