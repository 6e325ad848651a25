"""Writes the log that HIP would print for a handful of calls. The line shapes are those of real recordings."""

from dataclasses import dataclass

from hipscope.tracer.base.findings import Severity
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run

NULL = 0
STACK = "0x7ffc9370a910"

# By release: the prefix after the time, and the source lines of ShaderName and hipGraphLaunch.
DIALECTS = {
    "5.2.1": (" us: {pid:<5}: [tid:0x{tid:x}] ", 2723, 1021),
    "5.2.3": (" us: {pid:<5}: [tid:0x{tid:x}] ", 2723, 1032),
    "5.6": (" us: {pid:<5}: [tid:0x{tid:x}] ", 2853, 1300),
    "5.7": (" us: [pid:{pid:<5} tid:0x{tid:x}] ", 2897, 1300),
    "6.3": ("d us:  ", 3056, 1400),
    "6.4": (" us: [pid:{pid} tid: 0x{tid:x}] ", 3236, 1512),
    "6.4 level 3": (" us:  ", 3236, 1512),
    "7.2": (" us: [pid:{pid} tid: 0x{tid:x}] ", 3631, 1600),
}


@dataclass(frozen=True)
class Value:
    """A kernel argument that is passed by value. A plain int is a pointer."""

    value: int
    name: str = ""


class HipLog:
    def __init__(self, path, release="6.4", pid=4242, start=True):
        self.path, self.release, self.pid = path, release, pid
        self.thread = 0x7F51A27FE6C0
        self.lines = []
        self.buffers = {}
        self._next_handle, self._next_buffer = 0x55F013360000, 0x7F1000000000
        if start:
            self.say("Initializing HSA stack.")
            self.say("Gfx Major/Minor/Stepping: 9/0/10")

    def say(self, message, level=3, at=100):
        """One runtime line."""
        who = DIALECTS[self.release][0].format(pid=self.pid, tid=self.thread)
        self.lines.append(
            f":{level}:{'hip_runtime.cpp':<25}:{at:<4}: {3798735000 + len(self.lines):010d}{who}{message}"
        )

    def print(self, text):
        """Output that is not the runtime's."""
        self.lines += text.splitlines()

    def enter(self, name, *arguments, at=100):
        self.say(f"\x1b[32m {name} ( {', '.join(map(str, arguments))} ) \x1b[0m", at=at)

    def leave(self, name, status="hipSuccess", result=""):
        self.say(f"{name}: Returned {status} : {result}")

    def call(self, name, *arguments, status="hipSuccess", result=""):
        self.enter(name, *arguments)
        self.leave(name, status, result)

    def handle(self, kind, address):
        if self.release == "7.2":
            return f"{address:#x}" if address else "char array:<null>"
        return f"{kind}:{address:#x}" if address else {"stream": "stream:<null>", "event": "event:0"}[kind]

    def new_handle(self):
        self._next_handle += 0x100
        return self._next_handle

    def stream(self, blocking=False, address=None):
        address = address or self.new_handle()
        self.call("hipStreamCreateWithFlags", STACK, int(not blocking), result=self.handle("stream", address))
        return address

    def event(self):
        address = self.new_handle()
        self.call("hipEventCreateWithFlags", STACK, 2, result=self.handle("event", address))
        return address

    def new_buffer(self, size, address=None):
        if address is None:
            address = self._next_buffer
            self._next_buffer += (size // 0x200000 + 2) * 0x200000
        self.buffers[address] = size
        return address

    def malloc(self, size=4096, name="hipMalloc", address=None, into=STACK):
        address = self.new_buffer(size, address)
        self.call(name, into, size, result=f"{address:#x}: duration: 27 us")
        return address

    def pinned(self, size=4096):
        return self.malloc(size, "hipHostMalloc")

    def free(self, address):
        self.buffers.pop(address, None)
        self.call("hipFree", f"{address:#x}")

    def malloc_async(self, stream, size=4096, address=None):
        address = self.new_buffer(size, address)
        self.enter("hipMallocAsync", STACK, size, self.handle("stream", stream))
        self.say(f"Pool AllocMem: {address:#x}, 0x561fb8c9acb0")
        self.leave("hipMallocAsync")
        return address

    def free_async(self, address, stream):
        self.call("hipFreeAsync", f"{address:#x}", self.handle("stream", stream))

    def copy(self, dst, src, size=4096, stream=None):
        """`hipMemcpy` without a stream, `hipMemcpyAsync` with one."""
        on = [] if stream is None else [self.handle("stream", stream)]
        self.call("hipMemcpyAsync" if on else "hipMemcpy", f"{dst:#x}", f"{src:#x}", size, "hipMemcpyDefault", *on)

    def memset(self, dst, size=4096, stream=None):
        on = [] if stream is None else [self.handle("stream", stream)]
        self.call("hipMemsetAsync" if on else "hipMemset", f"{dst:#x}", 0, size, *on)

    def record(self, event, stream):
        self.call("hipEventRecord", self.handle("event", event), self.handle("stream", stream))

    def wait(self, stream, event):
        self.call("hipStreamWaitEvent", self.handle("stream", stream), self.handle("event", event), 0)

    def order(self, earlier, later):
        event = self.event()
        self.record(event, earlier)
        self.wait(later, event)

    def sync(self, stream=None):
        if stream is None:
            self.call("hipDeviceSynchronize")
        else:
            self.call("hipStreamSynchronize", self.handle("stream", stream))

    def kernel(self, name, *arguments):
        """The lines of a kernel, without a call."""
        for index, argument in enumerate(arguments):
            if isinstance(argument, Value):
                self.say(f"Arg{index}:  {argument.name} = val:{argument.value}")
                continue
            held = [(start, start + size) for start, size in self.buffers.items() if start <= argument < start + size]
            if held:
                self.say(f"Arg{index}:   = ptr:{argument:#x} obj:[{held[0][0]:#x}-{held[0][1]:#x}]")
            elif self.release >= "6.4":
                self.say(f"Arg{index}:   = ptr:{f'{argument:#x}' if argument else '(nil)'}")
        self.say(f"ShaderName : {name}", at=DIALECTS[self.release][1])

    def enter_launch(self, stream=NULL, grid=(4, 1, 1), block=(256, 1, 1), function=0x55F029100D68, shared=0):
        dims = ("{" + ",".join(map(str, sizes)) + "}" for sizes in (grid, block))
        self.enter("hipLaunchKernel", f"{function:#x}", *dims, STACK, shared, self.handle("stream", stream))

    def launch(self, name, *arguments, stream=NULL, status="hipSuccess", **shape):
        """With `name` None no kernel is shown, as for a captured or refused launch."""
        self.enter_launch(stream, **shape)
        if name:
            self.kernel(name, *arguments)
        self.leave("hipLaunchKernel", status)

    def begin_capture(self, stream):
        self.call("hipStreamBeginCapture", self.handle("stream", stream), 0)

    def end_capture(self, stream):
        self.call("hipStreamEndCapture", self.handle("stream", stream), STACK)

    def instantiate(self, *kernels):
        """`kernels` are (name, *arguments), which ROCm 6.2 and later print here."""
        graph = self.new_handle()
        self.enter("hipGraphInstantiate", STACK, f"{self.new_handle():#x}")
        for kernel in kernels:
            self.kernel(*kernel)
        self.leave("hipGraphInstantiate", result=f"{graph:#x}" if self.release == "7.2" else "")
        return graph

    def launch_graph(self, graph, stream, *kernels):
        """A kernel is a bare name from ROCm 6.2, and (name, *arguments) before."""
        self.enter("hipGraphLaunch", f"{graph:#x}", self.handle("stream", stream), at=DIALECTS[self.release][2])
        for kernel in kernels:
            if isinstance(kernel, str):
                self.say(f"Graph shader name : {kernel}")
            else:
                self.kernel(*kernel)
        self.leave("hipGraphLaunch")

    def rocblas_handle(self):
        """The calls that `rocblas_create_handle` makes. Returns the workspace."""
        self.call("hipGetDevice", STACK, result="0")
        self.call("hipGetDevicePropertiesR0600", STACK, 0)
        return self.malloc(32 << 20, into=f"{self.new_handle():#x}")

    @property
    def text(self):
        return "".join(f"{line}\n" for line in self.lines)

    def save(self):
        self.path.write_text(self.text)
        return self.path

    def run(self):
        return open_run([self.save()])

    def findings(self):
        return list(check(self.run()).findings)

    def alarms(self):
        return [finding for finding in self.findings() if finding.severity is not Severity.NOTE]
