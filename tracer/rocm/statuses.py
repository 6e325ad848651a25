"""HIP's and HSA's statuses by number, and which status a program's own wording means."""

import re

# The name, and what `hipGetErrorString` gives.
_HIP = {
    1: ("hipErrorInvalidValue", "invalid argument"),
    2: ("hipErrorOutOfMemory", "out of memory"),
    3: ("hipErrorNotInitialized", "initialization error"),
    4: ("hipErrorDeinitialized", "driver shutting down"),
    9: ("hipErrorInvalidConfiguration", "invalid configuration argument"),
    12: ("hipErrorInvalidPitchValue", "invalid pitch argument"),
    13: ("hipErrorInvalidSymbol", "invalid device symbol"),
    17: ("hipErrorInvalidDevicePointer", "invalid device pointer"),
    21: ("hipErrorInvalidMemcpyDirection", "invalid copy direction for memcpy"),
    35: ("hipErrorInsufficientDriver", "driver version is insufficient for runtime version"),
    52: ("hipErrorMissingConfiguration", "__global__ function call is not configured"),
    53: ("hipErrorPriorLaunchFailure", "unspecified launch failure in prior launch"),
    98: ("hipErrorInvalidDeviceFunction", "invalid device function"),
    100: ("hipErrorNoDevice", "no ROCm-capable device is detected"),
    101: ("hipErrorInvalidDevice", "invalid device ordinal"),
    200: ("hipErrorInvalidImage", "device kernel image is invalid"),
    201: ("hipErrorInvalidContext", "invalid device context"),
    202: ("hipErrorContextAlreadyCurrent", "context is already current context"),
    205: ("hipErrorMapFailed", "mapping of buffer object failed"),
    206: ("hipErrorUnmapFailed", "unmapping of buffer object failed"),
    207: ("hipErrorArrayIsMapped", "array is mapped"),
    208: ("hipErrorAlreadyMapped", "resource already mapped"),
    209: ("hipErrorNoBinaryForGpu", "no kernel image is available for execution on the device"),
    210: ("hipErrorAlreadyAcquired", "resource already acquired"),
    211: ("hipErrorNotMapped", "resource not mapped"),
    212: ("hipErrorNotMappedAsArray", "resource not mapped as array"),
    213: ("hipErrorNotMappedAsPointer", "resource not mapped as pointer"),
    214: ("hipErrorECCNotCorrectable", "uncorrectable ECC error encountered"),
    215: ("hipErrorUnsupportedLimit", "limit is not supported on this architecture"),
    216: ("hipErrorContextAlreadyInUse", "exclusive-thread device already in use by a different thread"),
    217: ("hipErrorPeerAccessUnsupported", "peer access is not supported between these two devices"),
    218: ("hipErrorInvalidKernelFile", "invalid kernel file"),
    219: ("hipErrorInvalidGraphicsContext", "invalid OpenGL or DirectX context"),
    301: ("hipErrorFileNotFound", "file not found"),
    302: ("hipErrorSharedObjectSymbolNotFound", "shared object symbol not found"),
    303: ("hipErrorSharedObjectInitFailed", "shared object initialization failed"),
    304: ("hipErrorOperatingSystem", "OS call failed or operation not supported on this OS"),
    400: ("hipErrorInvalidHandle", "invalid resource handle"),
    401: ("hipErrorIllegalState", "the operation cannot be performed in the present state"),
    500: ("hipErrorNotFound", "named symbol not found"),
    600: ("hipErrorNotReady", "device not ready"),
    700: ("hipErrorIllegalAddress", "an illegal memory access was encountered"),
    701: ("hipErrorLaunchOutOfResources", "too many resources requested for launch"),
    702: ("hipErrorLaunchTimeOut", "the launch timed out and was terminated"),
    704: ("hipErrorPeerAccessAlreadyEnabled", "peer access is already enabled"),
    705: ("hipErrorPeerAccessNotEnabled", "peer access has not been enabled"),
    708: ("hipErrorSetOnActiveProcess", "cannot set while device is active in this process"),
    709: ("hipErrorContextIsDestroyed", "context is destroyed"),
    710: ("hipErrorAssert", "device-side assert triggered"),
    712: ("hipErrorHostMemoryAlreadyRegistered", "part or all of the requested memory range is already mapped"),
    713: ("hipErrorHostMemoryNotRegistered", "pointer does not correspond to a registered memory region"),
    719: ("hipErrorLaunchFailure", "unspecified launch failure"),
    720: ("hipErrorCooperativeLaunchTooLarge", "too many blocks in cooperative launch"),
    801: ("hipErrorNotSupported", "operation not supported"),
    900: ("hipErrorStreamCaptureUnsupported", "operation not permitted when stream is capturing"),
    901: ("hipErrorStreamCaptureInvalidated", "operation failed due to a previous error during capture"),
    902: ("hipErrorStreamCaptureMerge", "operation would result in a merge of separate capture sequences"),
    903: ("hipErrorStreamCaptureUnmatched", "capture was not ended in the same stream as it began"),
    904: ("hipErrorStreamCaptureUnjoined", "capturing stream has unjoined work"),
    905: ("hipErrorStreamCaptureIsolation", "dependency created on uncaptured work in another stream"),
    906: (
        "hipErrorStreamCaptureImplicit",
        "operation would make the legacy stream depend on a capturing blocking stream",
    ),
    907: ("hipErrorCapturedEvent", "operation not permitted on an event last recorded in a capturing stream"),
    908: (
        "hipErrorStreamCaptureWrongThread",
        "attempt to terminate a thread-local capture sequence from another thread",
    ),
    910: ("hipErrorGraphExecUpdateFailure", "the graph update was not performed because it included changes"),
    911: ("hipErrorInvalidChannelDescriptor", "invalid resource description of texture passed to the api"),
    912: ("hipErrorInvalidTexture", "invalid texture object passed to the api"),
    999: ("hipErrorUnknown", "unknown error"),
    1052: ("hipErrorRuntimeMemory", "runtime memory call returned error"),
    1053: ("hipErrorRuntimeOther", "runtime call other than memory returned error"),
}
HSA_STATUSES = {
    0x29: "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION",
    0x2A: "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION",
    0x2B: "HSA_STATUS_ERROR_MEMORY_FAULT",
    0x2D: "HSA_STATUS_ERROR_OUT_OF_REGISTERS",
    0x1001: "HSA_STATUS_ERROR_INVALID_ARGUMENT",
    0x1002: "HSA_STATUS_ERROR_INVALID_QUEUE_CREATION",
    0x1003: "HSA_STATUS_ERROR_INVALID_ALLOCATION",
    0x1004: "HSA_STATUS_ERROR_INVALID_AGENT",
    0x1005: "HSA_STATUS_ERROR_INVALID_REGION",
    0x1006: "HSA_STATUS_ERROR_INVALID_SIGNAL",
    0x1007: "HSA_STATUS_ERROR_INVALID_QUEUE",
    0x1008: "HSA_STATUS_ERROR_OUT_OF_RESOURCES",
    0x1009: "HSA_STATUS_ERROR_INVALID_PACKET_FORMAT",
    0x100A: "HSA_STATUS_ERROR_RESOURCE_FREE",
    0x100B: "HSA_STATUS_ERROR_NOT_INITIALIZED",
    0x100D: "HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS",
    0x100F: "HSA_STATUS_ERROR_INVALID_ISA",
    0x1010: "HSA_STATUS_ERROR_INVALID_CODE_OBJECT",
    0x1016: "HSA_STATUS_ERROR_EXCEPTION",
}

_ROCBLAS_STATUSES = (
    "success invalid_handle not_implemented invalid_pointer invalid_size memory_error internal_error perf_degraded "
    "size_query_mismatch size_increased size_unchanged invalid_value continue check_numerics_fail "
    "excluded_from_build arch_mismatch"
)
_HIPBLAS_STATUSES = (
    "SUCCESS NOT_INITIALIZED ALLOC_FAILED INVALID_VALUE MAPPING_ERROR EXECUTION_FAILED INTERNAL_ERROR NOT_SUPPORTED "
    "ARCH_MISMATCH HANDLE_IS_NULLPTR INVALID_ENUM UNKNOWN"
)
_RCCL_STATUSES = (
    "Success UnhandledCudaError SystemError InternalError InvalidArgument InvalidUsage RemoteError InProgress"
)
_ROCBLAS = dict(enumerate(f"rocblas_status_{name}" for name in _ROCBLAS_STATUSES.split()))
_NAMES = {
    "hip": {0: "hipSuccess"} | {number: name for number, (name, _) in _HIP.items()},
    "rocblas": _ROCBLAS,
    "rocsolver": _ROCBLAS,
    "mpi": {0: "MPI_SUCCESS"},
    "hipblaslt": dict(enumerate(f"HIPBLAS_STATUS_{name}" for name in _HIPBLAS_STATUSES.split())),
    "rccl": dict(enumerate(f"nccl{name}" for name in _RCCL_STATUSES.split())),
}

HIP_MEANINGS = dict(_HIP.values())
_OTHER_NAMES = {
    "hipErrorMemoryAllocation": "hipErrorOutOfMemory",
    "hipErrorInitializationError": "hipErrorNotInitialized",
    "hipErrorInvalidResourceHandle": "hipErrorInvalidHandle",
}
_WORDINGS = {meaning.lower(): name for name, meaning in HIP_MEANINGS.items()} | {
    "no hip gpus are available": "hipErrorNoDevice",
    "no cuda gpus are available": "hipErrorNoDevice",
}
# A meaning counts where it ends a phrase, and not as mere words of a sentence.
_WORDING = rf"({'|'.join(sorted(_WORDINGS, key=len, reverse=True))})(?! ?(?!(?:at|in|on|for|wh\w+|during)\b)[a-z])"


def status_name(domain: str, number: int) -> str:
    """Of what a function of that `calls.domain` returned."""
    return _NAMES.get(domain, {}).get(number, f"status {number}")


def hip_status_in(text: str) -> str | None:
    """The status that a line gives by name, by meaning or by number."""
    if named := re.search(r"\b(?:hipError|HIP_ERROR_)([A-Z]\w+)", text):
        name = _OTHER_NAMES.get(f"hipError{named[1]}", f"hipError{named[1]}")
        if name in HIP_MEANINGS:
            return name
    lower = text.lower()
    if wording := re.search(_WORDING, lower):
        return _WORDINGS[wording[1]]
    number = re.search(r"(?:hiperror_t\(|(?:hip|cuda) error:? |\bcode[:= ]+)(\d{1,4})\b", lower)
    return _HIP[int(number[1])][0] if number and int(number[1]) in _HIP else None


def with_hsa_number(status: str) -> str:
    """Old releases print only the number, and people search by either."""
    return next((f"{name} ({number:#x})" for number, name in HSA_STATUSES.items() if name == status), status)


def hsa_status_in(text: str) -> str | None:
    """The status that a line gives by name or number. The runtime prints numbers in either base, often without 0x."""
    if named := re.search(r"HSA_STATUS_ERROR_\w+", text):
        return named[0]
    number = re.search(
        r"(?i)(?:status|code|err(?:or)?|failed with)\W{1,4}(?:0x([0-9a-f]{2,4})|(4\d{3})|(10[01][0-9a-f]))\b", text
    )
    return HSA_STATUSES.get(int(number[2]) if number[2] else int(number[1] or number[3], 16)) if number else None
