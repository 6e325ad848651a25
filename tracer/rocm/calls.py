"""What the HIP calls are: which do what, and where each logs its operands.

Names here are without the `_spt` suffix, which `base_name` removes.
"""

from enum import IntEnum, auto

import polars as pl

NULL_STREAM = 0
LEGACY_STREAM = 1
PER_THREAD_STREAM = 2
SUCCESS = "hipSuccess"


class Action(IntEnum):
    """What a call means to the models."""

    LAUNCH = auto()
    COPY = auto()
    FILL = auto()
    OTHER_WORK = auto()
    """Takes its turn on a stream and touches no memory that the log shows."""
    UNKNOWN_WAIT = auto()
    """Makes a stream wait for something that the log does not show."""
    HOST_FUNCTION = auto()
    """Takes its turn on a stream and runs the program's own code, which may signal the host."""
    ALLOCATE = auto()
    FREE = auto()
    POOL_ALLOCATE = auto()
    POOL_FREE = auto()
    SET_DEVICE = auto()
    SYNC_DEVICE = auto()
    RESET_DEVICE = auto()
    CREATE_STREAM = auto()
    DESTROY_STREAM = auto()
    SYNC_STREAM = auto()
    WAIT_EVENT = auto()
    CREATE_EVENT = auto()
    DESTROY_EVENT = auto()
    RECORD_EVENT = auto()
    SYNC_EVENT = auto()
    BEGIN_STREAM_CAPTURE = auto()
    END_STREAM_CAPTURE = auto()
    ADD_NODE = auto()
    INSTANTIATE = auto()
    UPDATE_GRAPH = auto()
    LAUNCH_GRAPH = auto()
    DESTROY_GRAPH = auto()
    DESTROY_TEMPLATE = auto()
    """Destroys a `hipGraph_t`. The other graph actions are on a `hipGraphExec_t`."""


# A call's logged arguments in order, by the role of each. `_` is of no interest. `grid` and `block` are dim3;
# `gx gy gz` count workgroups and `ix iy iz` work-items. `+null` is no argument: the call uses the null stream.
_SIGNATURES: dict[Action, dict[str, str]] = {
    Action.LAUNCH: {
        "hipLaunchKernel": "object grid block _ shared stream",
        "hipExtLaunchKernel": "object grid block _ shared stream event stop",
        "hipLaunchCooperativeKernel": "object grid block shared stream",
        "hipModuleLaunchKernel hipModuleLaunchCooperativeKernel": "object gx gy gz bx by bz shared stream",
        "hipExtModuleLaunchKernel hipHccModuleLaunchKernel": "object ix iy iz bx by bz shared stream _ _ event stop",
        "hipLaunchKernelExC hipDrvLaunchKernelEx": "_ object",
        "hipLaunchByPtr": "object",
        "hipLaunchCooperativeKernelMultiDevice hipExtLaunchMultiKernelMultiDevice": "_",
        "hipModuleLaunchCooperativeKernelMultiDevice": "_",
    },
    Action.COPY: {
        "hipMemcpy hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD": "dst src size +null",
        "hipMemcpyAsync hipMemcpyWithStream": "dst src size _ stream",
        "hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync": "dst src size stream",
        "hipMemcpyPeer": "dst _ src _ size +null",
        "hipMemcpyPeerAsync": "dst _ src _ size stream",
        "hipMemcpy2D": "dst _ src _ size rows +null",
        "hipMemcpy2DAsync": "dst _ src _ size rows _ stream",
        "hipMemcpyToSymbol": "_ src size +null",
        "hipMemcpyToSymbolAsync": "_ src size _ _ stream",
        "hipMemcpyFromSymbol": "_ dst size +null",
        "hipMemcpyFromSymbolAsync": "_ dst size _ _ stream",
        "hipMemcpy3D hipDrvMemcpy3D hipMemcpyParam2D hipDrvMemcpy2DUnaligned": "+null",
        "hipMemcpyToArray hipMemcpyFromArray hipMemcpy2DToArray hipMemcpy2DFromArray": "+null",
        "hipMemcpyHtoA hipMemcpyAtoH": "+null",
        "hipMemcpy3DAsync hipDrvMemcpy3DAsync": "_ stream",
        "hipMemcpyParam2DAsync": "_",
    },
    Action.FILL: {
        "hipMemset hipMemsetD8 hipMemsetD16 hipMemsetD32": "dst _ size +null",
        "hipMemsetAsync hipMemsetD8Async hipMemsetD16Async hipMemsetD32Async": "dst _ size stream",
        "hipMemset2D": "dst _ _ size rows +null",
        "hipMemset2DAsync": "dst _ _ size rows stream",
        "hipMemset3D": "+null",
        "hipMemset3DAsync": "_",
    },
    Action.OTHER_WORK: {
        "hipStreamWriteValue32 hipStreamWriteValue64": "stream dst",
        "hipMemPrefetchAsync": "_ _ _ stream",
        "hipSignalExternalSemaphoresAsync": "_ _ _ stream",
    },
    Action.UNKNOWN_WAIT: {
        "hipStreamWaitValue32 hipStreamWaitValue64": "stream src",
        "hipWaitExternalSemaphoresAsync": "_ _ _ stream",
        "hipStreamBatchMemOp": "_",
    },
    Action.HOST_FUNCTION: {"hipLaunchHostFunc hipStreamAddCallback": "stream"},
    Action.ALLOCATE: {
        "hipMalloc hipExtMallocWithFlags hipMallocManaged": "_ size",
        "hipHostMalloc hipHostAlloc hipMallocHost hipMemAllocHost": "_ size",
        "hipMallocPitch hipMemAllocPitch": "_",
        "hipHostRegister": "dst size",
        "hipIpcOpenMemHandle": "_",
        "hipMemMap": "dst size",
    },
    Action.FREE: {"hipFree hipHostFree hipFreeHost hipHostUnregister hipIpcCloseMemHandle hipMemUnmap": "dst"},
    Action.POOL_ALLOCATE: {"hipMallocAsync": "_ size stream", "hipMallocFromPoolAsync": "_ size _ stream"},
    Action.POOL_FREE: {"hipFreeAsync": "dst stream"},
    Action.SET_DEVICE: {"hipSetDevice": "device", "hipCtxSetCurrent hipCtxPushCurrent": "_"},
    Action.SYNC_DEVICE: {"hipDeviceSynchronize hipFreeArray": "_"},
    Action.RESET_DEVICE: {"hipDeviceReset": "_"},
    Action.CREATE_STREAM: {
        "hipStreamCreate hipExtStreamCreateWithCUMask": "_",
        "hipStreamCreateWithFlags hipStreamCreateWithPriority": "_ flags",
    },
    Action.DESTROY_STREAM: {"hipStreamDestroy": "stream"},
    Action.SYNC_STREAM: {"hipStreamSynchronize hipStreamQuery": "stream"},
    Action.WAIT_EVENT: {"hipStreamWaitEvent": "stream event"},
    Action.CREATE_EVENT: {"hipEventCreate": "_", "hipEventCreateWithFlags": "_ flags"},
    Action.DESTROY_EVENT: {"hipEventDestroy": "event"},
    Action.RECORD_EVENT: {"hipEventRecord hipEventRecordWithFlags": "event stream"},
    Action.SYNC_EVENT: {"hipEventSynchronize hipEventQuery": "event", "hipEventElapsedTime": "_ event stop"},
    Action.BEGIN_STREAM_CAPTURE: {
        "hipStreamBeginCapture": "stream flags",
        "hipStreamBeginCaptureToGraph": "stream object",
    },
    Action.END_STREAM_CAPTURE: {"hipStreamEndCapture": "stream"},
    Action.ADD_NODE: {
        "hipGraphAddKernelNode hipGraphAddMemsetNode hipGraphAddMemcpyNode hipGraphAddMemcpyNode1D": "_ object",
    },
    Action.INSTANTIATE: {
        "hipGraphInstantiate hipGraphInstantiateWithFlags hipGraphInstantiateWithParams": "_ object",
    },
    Action.UPDATE_GRAPH: {
        "hipGraphExecUpdate hipGraphExecKernelNodeSetParams hipGraphExecNodeSetParams hipGraphUpload": "object",
        "hipGraphExecMemcpyNodeSetParams hipGraphExecMemcpyNodeSetParams1D hipGraphExecMemsetNodeSetParams": "object",
        "hipGraphExecChildGraphNodeSetParams hipGraphNodeSetEnabled": "object",
    },
    Action.LAUNCH_GRAPH: {"hipGraphLaunch": "object stream"},
    Action.DESTROY_GRAPH: {"hipGraphExecDestroy": "object"},
    Action.DESTROY_TEMPLATE: {"hipGraphDestroy": "object"},
}

ACTIONS = {name: action for action, calls in _SIGNATURES.items() for names in calls for name in names.split()}
ROLES = {
    name: roles.split() for calls in _SIGNATURES.values() for names, roles in calls.items() for name in names.split()
}
NEVER_LOG_A_RETURN = ("hipGetLastError", "hipExtGetLastError")


def names_of(*actions: Action) -> list[str]:
    """Every spelling of the calls that do one of `actions`."""
    return [name + suffix for name, action in ACTIONS.items() if action in actions for suffix in ("", "_spt")]


def base_name(name: pl.Expr) -> pl.Expr:
    return name.str.strip_suffix("_spt")


def action_of(name: pl.Expr) -> pl.Expr:
    """The `Action` as an integer, or null for a call that the models pass over."""
    numbers = {call: int(action) for call, action in ACTIONS.items()}
    return base_name(name).replace_strict(numbers, default=None, return_dtype=pl.Int8)
