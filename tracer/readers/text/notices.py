"""ROCm's error texts that have no log prefix. They appear with logging off, and the rules read them in `messages`."""

_FROM_THE_RUNTIME = (
    r"Memory access fault by GPU",
    r"HW Exception by GPU",
    r"Memory critical error by agent",
    r"HSA_STATUS_ERROR",
    r"Device-side assertion",
    r"^\s*Kernel Name: ",
    r"undefined hidden symbol: __amd_",
    r"Unable to open /dev/kfd",
    r"\[\*\*\*rocr\*\*\*\]",  # ROCr's own lines at level 5, which have no level in their prefix
    r"ROCk module is NOT loaded",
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
)
_FROM_THE_DRIVER = (r"amdgpu.*(?:page fault|in page starting at address|GPU reset begin|ring \S+ timeout)",)
_FROM_LIBRARIES = (
    r"roc(?:BLAS|blas|blaslt) (?:error|warning|info)",
    r"not found in any loaded module",
    r"No hipBLASLt solution found",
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
    r"MIOpen Error.*Failed to launch kernel",
    r"No HIP GPUs are available",
    r"no ROCm-capable device",
)

_ALL = (*_FROM_THE_RUNTIME, *_WITHOUT_THEIR_PREFIX, *_FROM_THE_DRIVER, *_FROM_LIBRARIES, *_FROM_PROGRAMS)
# A Unicode word boundary takes polars off its fast engine on lines that are not ASCII, such as progress bars.
NOTICES = "|".join(_ALL).replace(r"\b", r"(?-u:\b)")
