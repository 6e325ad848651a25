"""What the HIP calls are: which do what, and where each logs its operands.

Names here are without the `_spt` suffix, which `base_name` removes. The other calls are in `other_calls.py`.
"""

from enum import IntEnum, auto

import polars as pl

NULL_STREAM = 0
LEGACY_STREAM = 1
PER_THREAD_STREAM = 2
SUCCESS = "hipSuccess"
ANY_ORDER_LAUNCH = 1
"""The bit of a launch's `flags` that lets its kernel start before earlier work on its stream has ended."""


class Action(IntEnum):
    """What a call means to the models."""

    LAUNCH = auto()
    COPY = auto()
    FILL = auto()
    OTHER_WORK = auto()
    """Takes its turn on a stream and touches no memory that the log shows."""
    UNKNOWN_WAIT = auto()
    """Makes a stream wait, and the log does not show for what, or which stream."""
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
    UNKNOWN = auto()
    """Is in no table, and has the name of work or of a wait."""


# A call's logged arguments in order, by the role of each. These are not always its parameters: the log leaves some out,
# and swaps those of hipMemcpyFromSymbol. `_` is of no interest. `grid` and `block` are dim3, and `extent` a hipExtent;
# `gx gy gz` count workgroups and `ix iy iz` work-items. `+null` is no argument: the call uses the null stream.
_SIGNATURES: dict[Action, dict[str, str]] = {
    Action.LAUNCH: {
        "hipLaunchKernel": "object grid block _ shared stream",
        "hipExtLaunchKernel": "object grid block _ shared stream event stop flags",
        "hipLaunchCooperativeKernel": "object grid block shared stream",
        "hipModuleLaunchKernel hipModuleLaunchCooperativeKernel": "object gx gy gz bx by bz shared stream",
        "hipExtModuleLaunchKernel": "object ix iy iz bx by bz shared stream _ _ event stop flags",
        "hipHccModuleLaunchKernel": "object ix iy iz bx by bz shared stream _ _ event stop",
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
        "hipMemcpyFromSymbolAsync": "dst _ size _ _ stream",
        "hipMemcpyToArray": "_ _ _ src size +null",
        "hipMemcpyFromArray": "dst _ _ _ size +null",
        "hipMemcpyHtoA hipMemcpyDtoA": "_ _ src size +null",
        "hipMemcpyHtoAAsync": "_ _ src size stream",
        "hipMemcpyAtoH hipMemcpyAtoD": "dst _ _ size +null",
        "hipMemcpyAtoHAsync": "dst _ _ size stream",
        "hipMemcpyAtoA": "_ _ _ _ size +null",
        "hipMemcpy2DToArray": "_ _ _ src _ size rows +null",
        "hipMemcpy2DToArrayAsync": "_ _ _ src _ size rows _ stream",
        "hipMemcpy2DFromArray": "dst _ _ _ _ size rows +null",
        "hipMemcpy2DFromArrayAsync": "dst _ _ _ _ size rows _ stream",
        "hipMemcpy2DArrayToArray": "_ _ _ _ _ _ size rows +null",
        "hipMemcpy3D hipMemcpy3DPeer hipDrvMemcpy3D hipMemcpyParam2D hipDrvMemcpy2DUnaligned": "+null",
        "hipMemcpy3DAsync hipMemcpy3DPeerAsync hipDrvMemcpy3DAsync": "_ stream",
        "hipMemcpyBatchAsync": "_ _ _ _ _ _ _ _ stream",
        "hipMemcpy3DBatchAsync": "_ _ _ _ stream",
        "hipMemcpyParam2DAsync hipExtMemcpyBatchAsync": "_",
    },
    Action.FILL: {
        "hipMemset hipMemsetD8 hipMemsetD16 hipMemsetD32": "dst _ size +null",
        "hipMemsetAsync hipMemsetD8Async hipMemsetD16Async hipMemsetD32Async": "dst _ size stream",
        "hipMemset2D hipMemsetD2D8 hipMemsetD2D16 hipMemsetD2D32": "dst _ _ size rows +null",
        "hipMemset2DAsync hipMemsetD2D8Async hipMemsetD2D16Async hipMemsetD2D32Async": "dst _ _ size rows stream",
        "hipMemset3D": "dst _ extent +null",
        "hipMemset3DAsync": "dst _ extent stream",
    },
    Action.OTHER_WORK: {
        "hipStreamWriteValue32 hipStreamWriteValue64": "stream dst",
        "hipMemPrefetchAsync hipSignalExternalSemaphoresAsync": "_ _ _ stream",
        "hipMemPrefetchAsync_v2": "_ _ _ _ _ stream",  # its location is logged as two
        "hipMemPrefetchBatchAsync": "_ _ _ _ _ _ _ stream",
        "hipGraphicsMapResources hipMemMapArrayAsync": "_ _ stream",
        "hipStreamAttachMemAsync": "stream",
    },
    Action.UNKNOWN_WAIT: {
        "hipStreamWaitValue32 hipStreamWaitValue64": "stream src",
        "hipWaitExternalSemaphoresAsync": "_ _ _ stream",
        "hipStreamBatchMemOp": "_",
        "hipExecutionCtxRecordEvent hipExecutionCtxWaitEvent": "object event",
    },
    Action.HOST_FUNCTION: {"hipLaunchHostFunc hipStreamAddCallback": "stream"},
    Action.ALLOCATE: {
        "hipMalloc hipExtMallocWithFlags hipMallocManaged": "_ size",
        "hipHostMalloc hipHostAlloc hipMallocHost hipMemAllocHost hipExtHostAlloc": "_ size",
        "hipMallocPitch hipMemAllocPitch hipMalloc3D": "_",
        "hipHostRegister": "dst size",
        "hipIpcOpenMemHandle hipExternalMemoryGetMappedBuffer hipMemPoolImportPointer": "_",
        "hipMemMap": "dst size",
    },
    Action.FREE: {"hipFree hipHostFree hipFreeHost hipHostUnregister hipIpcCloseMemHandle hipMemUnmap": "dst"},
    Action.POOL_ALLOCATE: {"hipMallocAsync": "_ size stream", "hipMallocFromPoolAsync": "_ size _ stream"},
    Action.POOL_FREE: {"hipFreeAsync": "dst stream"},
    Action.SET_DEVICE: {"hipSetDevice": "device", "hipCtxSetCurrent hipCtxPushCurrent hipSetValidDevices": "_"},
    Action.SYNC_DEVICE: {
        "hipDeviceSynchronize hipCtxSynchronize": "_",
        "hipFreeArray hipArrayDestroy hipFreeMipmappedArray hipMipmappedArrayDestroy": "_",
        "hipExecutionCtxSynchronize": "object",
    },
    Action.RESET_DEVICE: {"hipDeviceReset": "_"},
    Action.CREATE_STREAM: {
        "hipStreamCreate hipExtStreamCreateWithCUMask": "_",
        "hipStreamCreateWithFlags hipStreamCreateWithPriority": "_ flags",
        "hipExecutionCtxStreamCreate": "_ object flags",
    },
    Action.DESTROY_STREAM: {"hipStreamDestroy": "stream"},
    Action.SYNC_STREAM: {"hipStreamSynchronize hipStreamQuery": "stream", "hipGraphicsUnmapResources": "_ _ stream"},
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
        "hipGraphAddMemcpyNodeToSymbol hipGraphAddMemcpyNodeFromSymbol hipGraphAddNode": "_ object",
        "hipDrvGraphAddMemcpyNode hipDrvGraphAddMemsetNode": "_ object",
    },
    Action.INSTANTIATE: {
        "hipGraphInstantiate hipGraphInstantiateWithFlags hipGraphInstantiateWithParams": "_ object",
    },
    Action.UPDATE_GRAPH: {
        "hipGraphExecUpdate hipGraphExecKernelNodeSetParams hipGraphExecNodeSetParams hipGraphUpload": "object",
        "hipGraphExecMemcpyNodeSetParams hipGraphExecMemcpyNodeSetParams1D hipGraphExecMemsetNodeSetParams": "object",
        "hipGraphExecMemcpyNodeSetParamsToSymbol hipGraphExecMemcpyNodeSetParamsFromSymbol": "object",
        "hipDrvGraphExecMemcpyNodeSetParams hipDrvGraphExecMemsetNodeSetParams": "object",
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
