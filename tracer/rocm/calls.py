"""What the HIP calls are: which do what, and what their parameters are.

Names here are without the `_spt` suffix, which `base_name` removes. The other calls are in `other_calls.py`.
"""

from __future__ import annotations

from enum import IntEnum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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


# Each call's parameters, in the words of `prototypes.py`. The recorder's wrappers are generated from these.
_PROTOTYPES: dict[Action, dict[str, str]] = {
    Action.LAUNCH: {
        "hipLaunchKernel hipLaunchCooperativeKernel": "object grid block values shared stream",
        "hipExtLaunchKernel": "object grid block values shared stream event stop flags",
        "hipModuleLaunchKernel": "object gx gy gz bx by bz shared stream values extra",
        "hipModuleLaunchCooperativeKernel": "object gx gy gz bx by bz shared stream values",
        "hipExtModuleLaunchKernel": "object ix iy iz bx by bz shared stream values extra event stop flags",
        "hipHccModuleLaunchKernel": "object ix iy iz bx by bz shared stream values extra event stop",
        "hipLaunchKernelExC": "config object values",
        "hipDrvLaunchKernelEx": "config object values extra",
        "hipLaunchByPtr": "object",
        "hipLaunchCooperativeKernelMultiDevice hipExtLaunchMultiKernelMultiDevice": "_ i i",
        "hipModuleLaunchCooperativeKernelMultiDevice": "_ i i",
    },
    Action.COPY: {
        "hipMemcpy": "dst src size kind +null",
        "hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD": "dst src size +null",
        "hipMemcpyAsync hipMemcpyWithStream": "dst src size kind stream",
        "hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync": "dst src size stream",
        "hipMemcpyPeer": "dst i src i size +null",
        "hipMemcpyPeerAsync": "dst i src i size stream",
        "hipMemcpy2D": "dst dpitch src spitch size rows kind +null",
        "hipMemcpy2DAsync": "dst dpitch src spitch size rows kind stream",
        "hipMemcpyToSymbol": "_ src size n kind +null",
        "hipMemcpyToSymbolAsync": "_ src size n kind stream",
        "hipMemcpyFromSymbol": "dst _ size n kind +null",
        "hipMemcpyFromSymbolAsync": "dst _ size n kind stream",
        "hipMemcpyToArray": "_ n n src size kind +null",
        "hipMemcpyFromArray": "dst _ n n size kind +null",
        "hipMemcpyHtoA hipMemcpyDtoA": "_ n src size +null",
        "hipMemcpyHtoAAsync": "_ n src size stream",
        "hipMemcpyAtoH hipMemcpyAtoD": "dst _ n size +null",
        "hipMemcpyAtoHAsync": "dst _ n size stream",
        "hipMemcpyAtoA": "_ n _ n size +null",
        "hipMemcpy2DToArray": "_ n n src n size rows kind +null",
        "hipMemcpy2DToArrayAsync": "_ n n src n size rows kind stream",
        "hipMemcpy2DFromArray": "dst n _ n n size rows kind +null",
        "hipMemcpy2DFromArrayAsync": "dst n _ n n size rows kind stream",
        "hipMemcpy2DArrayToArray": "_ n n _ n n size rows kind +null",
        "hipMemcpy3D hipMemcpy3DPeer hipDrvMemcpy3D hipMemcpyParam2D hipDrvMemcpy2DUnaligned": "_ +null",
        "hipMemcpy3DAsync hipMemcpy3DPeerAsync hipDrvMemcpy3DAsync hipMemcpyParam2DAsync": "_ stream",
        "hipMemcpyBatchAsync": "dsts srcs sizes n _ _ n _ stream",
        "hipMemcpy3DBatchAsync": "n _ _ n stream",
        "hipExtMemcpyBatchAsync": "_",
    },
    Action.FILL: {
        "hipMemset hipMemsetD32": "dst i size +null",
        "hipMemsetD8": "dst byte size +null",
        "hipMemsetD16": "dst short size +null",
        "hipMemsetAsync hipMemsetD32Async": "dst i size stream",
        "hipMemsetD8Async": "dst byte size stream",
        "hipMemsetD16Async": "dst short size stream",
        "hipMemset2D hipMemsetD2D32": "dst dpitch i size rows +null",
        "hipMemsetD2D8": "dst dpitch byte size rows +null",
        "hipMemsetD2D16": "dst dpitch short size rows +null",
        "hipMemset2DAsync hipMemsetD2D32Async": "dst dpitch i size rows stream",
        "hipMemsetD2D8Async": "dst dpitch byte size rows stream",
        "hipMemsetD2D16Async": "dst dpitch short size rows stream",
        "hipMemset3D": "pitched i extent +null",
        "hipMemset3DAsync": "pitched i extent stream",
    },
    Action.OTHER_WORK: {
        "hipStreamWriteValue32": "stream dst i i",
        "hipStreamWriteValue64": "stream dst n i",
        "hipMemPrefetchAsync": "_ n i stream",
        "hipSignalExternalSemaphoresAsync": "_ _ i stream",
        "hipMemPrefetchAsync_v2": "_ n _ i stream",
        "hipMemPrefetchBatchAsync": "_ _ n _ _ n n stream",
        "hipGraphicsMapResources": "i _ stream",
        "hipMemMapArrayAsync": "_ i stream",
        "hipStreamAttachMemAsync": "stream _ n i",
    },
    Action.UNKNOWN_WAIT: {
        "hipStreamWaitValue32": "stream src i i i",
        "hipStreamWaitValue64": "stream src n i _",
        "hipWaitExternalSemaphoresAsync": "_ _ i stream",
        "hipStreamBatchMemOp": "stream i _ i",
        "hipExecutionCtxRecordEvent hipExecutionCtxWaitEvent": "object event",
    },
    Action.HOST_FUNCTION: {"hipLaunchHostFunc hipStreamAddCallback": "stream _ _"},
    Action.ALLOCATE: {
        "hipMalloc hipMallocHost hipMemAllocHost": "made size",
        "hipExtMallocWithFlags hipMallocManaged hipHostMalloc hipHostAlloc hipExtHostAlloc": "made size i",
        "hipMallocPitch hipMemAllocPitch": "made pitch n rows",
        "hipHostRegister": "dst size i",
        "hipMalloc3D hipIpcOpenMemHandle": "made",
        "hipExternalMemoryGetMappedBuffer hipMemPoolImportPointer": "made _ _",
        "hipMemMap": "dst size n _ n",
    },
    Action.FREE: {
        "hipFree hipHostFree hipFreeHost hipHostUnregister hipIpcCloseMemHandle": "dst",
        "hipMemUnmap": "dst n",
    },
    Action.POOL_ALLOCATE: {"hipMallocAsync": "made size stream", "hipMallocFromPoolAsync": "made size _ stream"},
    Action.POOL_FREE: {"hipFreeAsync": "dst stream"},
    Action.SET_DEVICE: {"hipSetDevice": "device", "hipCtxSetCurrent hipCtxPushCurrent hipSetValidDevices": "_"},
    Action.SYNC_DEVICE: {
        "hipDeviceSynchronize hipCtxSynchronize": "",
        "hipFreeArray hipArrayDestroy hipFreeMipmappedArray hipMipmappedArrayDestroy": "_",
        "hipExecutionCtxSynchronize": "object",
    },
    Action.RESET_DEVICE: {"hipDeviceReset": ""},
    Action.CREATE_STREAM: {
        "hipStreamCreate": "made",
        "hipExtStreamCreateWithCUMask": "made i _",
        "hipStreamCreateWithFlags": "made flags",
        "hipStreamCreateWithPriority": "made flags i",
        "hipExecutionCtxStreamCreate": "made object flags",
    },
    Action.DESTROY_STREAM: {"hipStreamDestroy": "stream"},
    Action.SYNC_STREAM: {"hipStreamSynchronize hipStreamQuery": "stream", "hipGraphicsUnmapResources": "i _ stream"},
    Action.WAIT_EVENT: {"hipStreamWaitEvent": "stream event i"},
    Action.CREATE_EVENT: {"hipEventCreate": "made", "hipEventCreateWithFlags": "made flags"},
    Action.DESTROY_EVENT: {"hipEventDestroy": "event"},
    Action.RECORD_EVENT: {"hipEventRecord": "event stream", "hipEventRecordWithFlags": "event stream i"},
    Action.SYNC_EVENT: {"hipEventSynchronize hipEventQuery": "event", "hipEventElapsedTime": "_ event stop"},
    Action.BEGIN_STREAM_CAPTURE: {
        "hipStreamBeginCapture": "stream flags",
        "hipStreamBeginCaptureToGraph": "stream object _ _ n flags",
    },
    Action.END_STREAM_CAPTURE: {"hipStreamEndCapture": "stream made"},
    Action.ADD_NODE: {
        "hipGraphAddKernelNode": "made object _ n node",
        "hipGraphAddMemsetNode hipGraphAddMemcpyNode hipGraphAddNode": "made object _ n _",
        "hipDrvGraphAddMemcpyNode hipDrvGraphAddMemsetNode": "made object _ n _ _",
        "hipGraphAddMemcpyNode1D": "made object _ n _ _ n kind",
        "hipGraphAddMemcpyNodeToSymbol hipGraphAddMemcpyNodeFromSymbol": "made object _ n _ _ n n kind",
    },
    Action.INSTANTIATE: {
        "hipGraphInstantiate": "made object _ _ n",
        "hipGraphInstantiateWithFlags hipGraphInstantiateWithParams": "made object _",
    },
    Action.UPDATE_GRAPH: {
        "hipGraphExecUpdate hipGraphUpload": "object _",
        "hipGraphExecKernelNodeSetParams": "object _ node",
        "hipGraphExecNodeSetParams hipGraphExecChildGraphNodeSetParams": "object _ _",
        "hipGraphExecMemcpyNodeSetParams hipGraphExecMemsetNodeSetParams": "object _ _",
        "hipDrvGraphExecMemcpyNodeSetParams hipDrvGraphExecMemsetNodeSetParams": "object _ _ _",
        "hipGraphExecMemcpyNodeSetParams1D": "object _ _ _ n kind",
        "hipGraphExecMemcpyNodeSetParamsToSymbol hipGraphExecMemcpyNodeSetParamsFromSymbol": "object _ _ _ n n kind",
        "hipGraphNodeSetEnabled": "object _ i",
    },
    Action.LAUNCH_GRAPH: {"hipGraphLaunch": "object stream"},
    Action.DESTROY_GRAPH: {"hipGraphExecDestroy": "object"},
    Action.DESTROY_TEMPLATE: {"hipGraphDestroy": "object"},
}
# The runtime's log leaves some parameters out, swaps others, and spells a struct as its first member or as several.
_LOGGED_AS = {
    "hipLaunchCooperativeKernel": "object grid block shared stream",
    "hipMemcpyFromSymbol": "_ dst size +null",
    "hipMemset3D": "dst _ extent +null",
    "hipMemset3DAsync": "dst _ extent stream",
    "hipMemPrefetchAsync_v2": "_ _ _ _ _ stream",
    "hipStreamBeginCaptureToGraph": "stream object",
    **dict.fromkeys(("hipMemcpyParam2DAsync", "hipStreamBatchMemOp", "hipMallocPitch", "hipMemAllocPitch"), "_"),
}

ACTIONS = {name: action for action, calls in _PROTOTYPES.items() for names in calls for name in names.split()}
PROTOTYPES = {name: words for calls in _PROTOTYPES.values() for names, words in calls.items() for name in names.split()}
ROLES = {name: words.split() for name, words in (PROTOTYPES | _LOGGED_AS).items()}
"""A call's logged arguments, in order."""
STEPS = (Action.LAUNCH, Action.COPY, Action.FILL, Action.LAUNCH_GRAPH)
"""What `record --values` takes values around."""
LAUNCHES_BY_ITEMS = [name for name, roles in ROLES.items() if "ix" in roles]
HOST_MEMORY = {
    "hipMallocManaged": "managed",
    **dict.fromkeys(("hipHostMalloc", "hipHostAlloc", "hipExtHostAlloc", "hipMallocHost", "hipMemAllocHost"), "pinned"),
    "hipHostRegister": "pinned",
}
"""The kind of buffer that each call makes which the host can use too."""
VALUE_BYTES = {"hipStreamWriteValue32": 4, "hipStreamWriteValue64": 8}
"""How much each of these writes."""
NEVER_LOG_A_RETURN = ("hipGetLastError", "hipExtGetLastError")


def names_of(*actions: Action) -> list[str]:
    """Every spelling of the calls that do one of `actions`."""
    return [name + suffix for name, action in ACTIONS.items() if action in actions for suffix in ("", "_spt")]


def base_name(name: pl.Expr) -> pl.Expr:
    return name.str.strip_suffix("_spt")


def action_of(name: pl.Expr) -> pl.Expr:
    """The `Action` as an integer, or null for a call that the models pass over."""
    import polars as pl  # `record` reads this table before the program runs, and loads no polars until after

    numbers = {call: int(action) for call, action in ACTIONS.items()}
    return base_name(name).replace_strict(numbers, default=None, return_dtype=pl.Int8)
