"""The functions that a reproducer may begin with. It gets those that it uses."""

import re

_CHECK = r"""
#define CHECK(call) \
    do if (int status = (call)) std::printf("%s gave %d\n", #call, status), std::exit(1); while (0)
"""
_HELPERS = {
    "new_stream": """
hipStream_t new_stream(unsigned flags) {
    hipStream_t stream;
    CHECK(hipStreamCreateWithFlags(&stream, flags));
    return stream;
}
""",
    "load": """
hipFunction_t load(const char* file, const char* symbol) {
    hipModule_t module;
    hipFunction_t kernel;
    CHECK(hipModuleLoad(&module, file));
    CHECK(hipModuleGetFunction(&kernel, module, symbol));
    return kernel;
}
""",
    "Struct": """
// An argument that is passed by value, in words of 8 bytes. Those left out are 0.
template <size_t Words> struct Struct { uint64_t words[Words]; };
""",
    "Array": """
// A pointer to whichever type the routine takes.
struct Array { void* address; template <class T> operator T*() { return static_cast<T*>(address); } };
""",
    "One": """
// A scalar on the host. Its value was not recorded.
struct One { template <class T> operator T*() { return new T(1); } };
""",
    "launch": """
template <class... Arguments>
void launch(hipFunction_t kernel, dim3 grid, dim3 block, unsigned shared, hipStream_t stream, Arguments... arguments) {
    void* values[] = {&arguments..., nullptr};
    CHECK(hipModuleLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z, shared, stream, values, 0));
}
""",
    "make_up": """
// The infinities come first, then the zeros, then the two extremes. The rest are random numbers between those.
template <class T>
void make_up(void* to, size_t count, double least, double greatest, size_t zeros, size_t infinities) {
    std::vector<T> data(infinities, T(INFINITY));
    data.insert(data.end(), zeros, T(0.f));
    data.insert(data.end(), {T(greatest), T(least)});
    static std::mt19937 random;
    std::uniform_real_distribution<> share;
    for (double at; at = share(random), data.size() < count;) data.push_back(T(least * (1 - at) + greatest * at));
    CHECK(hipMemcpy(to, data.data(), count * sizeof(T), hipMemcpyDefault));
}
""",
    "count_bad": r"""
template <class T> void count_bad(const void* from, size_t count) {
    std::vector<T> data(count);
    CHECK(hipMemcpy(data.data(), from, count * sizeof(T), hipMemcpyDefault));
    size_t nans = 0, infinities = 0;
    for (T value : data) nans += std::isnan(double(value)), infinities += std::isinf(double(value));
    std::printf("Of %zu results, %zu are NaN and %zu are infinite.\n", count, nans, infinities);
}
""",
    "order_after": """
void order_after(hipStream_t waiter, hipStream_t awaited) {
    hipEvent_t event;
    CHECK(hipEventCreate(&event));
    CHECK(hipEventRecord(event, awaited));
    CHECK(hipStreamWaitEvent(waiter, event, 0));
}
""",
    "graph_of": """
template <class Work> hipGraphExec_t graph_of(hipStream_t stream, Work work) {
    hipGraph_t graph;
    hipGraphExec_t executable;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    work();
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}
""",
}


def helpers_for(lines: list[str]) -> list[str]:
    code = "\n".join(line for line in lines if not line.lstrip().startswith("//"))
    used = [text for name, text in _HELPERS.items() if re.search(rf"\b{name}[(<{{]", code)]
    return "".join([_CHECK, *used]).splitlines()
