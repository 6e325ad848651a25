"""The HIP calls that have no `Action`: those known to be harmless, and those that nobody has looked at."""

import re
from fnmatch import translate

# None of these gives the GPU work that touches a buffer, waits for any, or changes a thread's device.
_HARMLESS = {
    "queries": """
        hip*Get* hip*Occupancy* hip*Enumerate* hipChooseDevice* hipDeviceCanAccessPeer hipDeviceComputeCapability
        hipDeviceTotalMem hipPeekAtLastError hipStreamIsCapturing hipApiName hipKernelNameRef* amd_dbgapi_get_*
    """,
    "settings": """
        hip*SetAttribute* hip*CopyAttributes hip*SetCacheConfig hip*SetSharedMemConfig hip*ablePeerAccess
        hipInit hipInitDevice hipSetDeviceFlags hipDeviceSet* hipDevicePrimaryCtx* hipMemAdvise*
        hipThreadExchangeStreamCaptureMode hipDeviceFlushGPUDirectRDMAWrites
    """,
    "contexts": """
        hipCtxCreate hipCtxDestroy hipCtxPopCurrent hipGreenCtxCreate hipExecutionCtxDestroy hipDevSmResource*
        hipDevResourceGenerateDesc
    """,
    "code": """
        hiprtc* hipLink* hipLibrary* hipModuleLoad* hipModuleUnload __hipRegister* __hipUnregister* __hipGetPCH __gnu_*
    """,
    "the parts of a launch": "__hipP*CallConfiguration hipConfigureCall hipSetupArgument",
    "arrays and textures": """
        hipMalloc*Array hip*Array*Create hipCreateChannelDesc hipTex* hip*indTexture* hip*TextureObject
        hip*SurfaceObject
    """,
    "memory that has no address yet": """
        hipMemCreate hipMemRelease hipMemRetainAllocationHandle hipMemAddress* hipMem*SetAccess hipMem*ShareableHandle
        hipMemPoolCreate hipMemPoolDestroy hipMemPoolTrimTo hipMemPoolExportPointer hipMemSetMemPool
        hipDeviceGraphMemTrim
    """,
    "objects of other programs": """
        hipImportExternal* hipDestroyExternal* hipIpcOpenEventHandle hipGraphicsGLRegister*
        hipGraphicsUnregisterResource
    """,
    "the making of graphs, which does nothing before their launch": """
        hipGraphCreate hipGraphClone hip*GraphAdd*Node hip*Graph*NodeSet* hipGraph*Dependencies hipGraphDestroyNode
        hipGraphNodeFindInClone hipGraphDebugDotPrint hipStreamUpdateCaptureDependencies hip*UserObject*
    """,
    "tools": "hipProfiler* hipRegisterTracerCallback hipExt*Logging* __hipOnError",
}
_IS_HARMLESS = re.compile("|".join(translate(name) for names in _HARMLESS.values() for name in names.split()))
_WORK_OR_WAIT = re.compile("Launch|Dispatch|Memcpy|Memset|Copy|Fill|Async|Batch|Wait|Sync|Record|Signal|Barrier|Query")


def is_harmless(name: str) -> bool:
    """For a call that has no `Action`."""
    return bool(_IS_HARMLESS.match(name.removesuffix("_spt")))


def may_be_work_or_wait(name: str) -> bool:
    """For a call that has no `Action`, such as one of a newer runtime."""
    return bool(_WORK_OR_WAIT.search(name)) and not is_harmless(name)
