// A double of CTranslate2 on a GPU: one op, a layer, and an allocator with the real one's names.
#include <cstdlib>
#include <stdexcept>

extern "C" void toy_launch(const char *function, const char *kernel, int device, long, long);

namespace ctranslate2 {
struct Allocator {
    virtual void *allocate(size_t size, int device) = 0;
    virtual void free(void *address, int device) = 0;
};

namespace cuda {
struct CudaAsyncAllocator : Allocator {
    void *allocate(size_t size, int) override {
        if (size > 1 << 30) throw std::runtime_error("CUDA failed with error out of memory");
        return malloc(size);
    }
    void free(void *address, int) override {
        ::free(address);
    }
};
}  // namespace cuda

static Allocator *volatile allocator = new cuda::CudaAsyncAllocator;

namespace ops {
struct Gemm {
    void operator()(size_t size) const {
        allocator->allocate(size, 1);
        allocator->free(allocator->allocate(64, -1), -1);
        toy_launch("cudaLaunchKernel", "gemm", 1, 1000000, 4000000);
    }
};
}  // namespace ops

namespace layers {
struct Dense {
    void operator()(size_t size) const {
        ops::Gemm()(size);
        toy_launch("cudaLaunchKernel", "bias", 1, 4000000, 5000000);
    }
};
}  // namespace layers
}  // namespace ctranslate2

extern "C" int toy_translate(size_t size) try {
    return ctranslate2::layers::Dense()(size), 0;
} catch (const std::runtime_error &) {
    return 1;
}
