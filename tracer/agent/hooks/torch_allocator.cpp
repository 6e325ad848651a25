// Declares the blocks of PyTorch's caching allocator. It runs under the allocator's lock, and must not take the GIL.
#ifdef USE_ROCM
#include <c10/hip/HIPCachingAllocator.h>
#else
#include <c10/cuda/CUDACachingAllocator.h>
#endif
#include "recorder.h"

// ROCm's builds have the allocator in one or the other, by release.
namespace c10::hip::HIPCachingAllocator {}
namespace c10::cuda::CUDACachingAllocator {}
using namespace c10::hip::HIPCachingAllocator;
using namespace c10::cuda::CUDACachingAllocator;

namespace {

template <typename Entry> bool is_in_private_pool(const Entry &entry)
{
    if constexpr (requires { entry.mempool_; })
        return entry.mempool_.first || entry.mempool_.second;
    return false;
}

// A graph goes on using the tensors of its private pool after they are dropped. So there, a segment is one block.
template <typename Entry> void declare(const Entry &entry)
{
    bool is_private = is_in_private_pool(entry);
    if (entry.action_ == (is_private ? Entry::SEGMENT_ALLOC : Entry::ALLOC))
        hipscope_declare_from_python(TAKE, entry.addr_, entry.size_, entry.stream_, "PyTorch", nullptr);
    else if (entry.action_ == Entry::FREE_REQUESTED && !is_private)
        hipscope_declare_from_python(DROP, entry.addr_, 0, nullptr, nullptr, nullptr);
}

} // namespace

extern "C" const char *start()
{
    return refusal_of([] { attachAllocatorTraceTracker([](const auto &entry) { declare(entry); }); });
}
