// A double of PyTorch's CUDA allocator. It reports to the real libc10, as the real one does.
#include <c10/core/Allocator.h>

static size_t allocated = 5 << 20;
static const size_t reserved = 64 << 20;

static c10::Device gpu(int index) {
    return {c10::DeviceType::CUDA, static_cast<c10::DeviceIndex>(index)};
}

extern "C" void toy_report(void *address, int64_t change, int index) {
    allocated += change;
    c10::reportMemoryUsageToProfiler(address, change, allocated, reserved, gpu(index));
}

extern "C" void toy_run_out(int64_t size, int index) {
    c10::reportOutOfMemoryToProfiler(size, allocated, reserved, gpu(index));
}
