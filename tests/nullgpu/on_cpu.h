// Goes before a workload's source when `nullgpu kernels` compiles it for the CPU. That command has turned each
// kernel<<<...>>>(...) into on_cpu<kernel>()(...), which lists the kernel when the library is loaded.
// A launch's threads run one after another, so there is no __syncthreads and no shared memory.
#include <dlfcn.h>
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>

static dim3 threadIdx, blockIdx, blockDim, gridDim;
inline void __threadfence_system() {}
template <class T> T atomicAdd(T* sum, T value) { return std::exchange(*sum, *sum + value); }

namespace nullgpu {

using Bound = std::function<void()>;
using Kernels = std::map<std::string, std::function<Bound(const char*)>>;

static Kernels& kernels() {
    static Kernels by_symbol;
    return by_symbol;
}

template <class T> T next_argument(const char* block, size_t& offset) {
    T value;
    offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T);
    std::memcpy(&value, block + std::exchange(offset, offset + sizeof(T)), sizeof(T));
    return value;
}

// A function's mangled name is the same for the CPU and the GPU.
template <class... T> bool list(void (*kernel)(T...)) {
    Dl_info found;
    if (!dladdr((void*)kernel, &found) || !found.dli_sname) return false;
    kernels()[found.dli_sname] = [kernel](const char* block) -> Bound {
        size_t offset = 0;
        std::tuple<T...> arguments{next_argument<T>(block, offset)...};
        return [=] { std::apply(kernel, arguments); };
    };
    return true;
}

template <auto kernel> const bool is_listed = list(kernel);

}  // namespace nullgpu

template <auto kernel> auto on_cpu() { return nullgpu::is_listed<kernel> ? kernel : nullptr; }

#define EACH(i, n) for (i.z = 0; i.z < n.z; i.z++) for (i.y = 0; i.y < n.y; i.y++) for (i.x = 0; i.x < n.x; i.x++)
extern "C" void nullgpu_run_kernel(const char* symbol, const uint32_t items[3], const uint16_t block[3],
                                   const char* arguments) {
    auto found = nullgpu::kernels().find(symbol);
    if (found == nullgpu::kernels().end()) return;
    nullgpu::Bound thread = found->second(arguments);
    blockDim = dim3(block[0], block[1], block[2]);
    gridDim = dim3(items[0] / block[0], items[1] / block[1], items[2] / block[2]);
    EACH(blockIdx, gridDim) EACH(threadIdx, blockDim) thread();
}
#undef EACH
