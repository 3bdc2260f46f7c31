// Kernels, by the names that PyTorch registers, and cuBLAS.
#include <stdlib.h>
#include <string.h>
#include <vector_types.h>

#include "runtime.h"

#define KERNEL_SLOTS (1 << 17)
#define SPINNING_KERNEL "spin_kernel"  // `torch.cuda._sleep` launches it, with a count of cycles.

// In nanoseconds. A test may set these.
int64_t null_kernel_time = 2000, null_matmul_time = 2000;

static struct kernel {
    const void *function;
    const char *name;
} kernels[KERNEL_SLOTS];

static __thread cudaStream_t configured_stream;

static struct kernel *slot_of(const void *function) {
    size_t slot = (size_t)function / 16 * 2654435761u % KERNEL_SLOTS;
    while (kernels[slot].function && kernels[slot].function != function)
        slot = (slot + 1) % KERNEL_SLOTS;
    return &kernels[slot];
}

void __cudaRegisterFunction(void **binary, const void *function, char *stub, const char *name) {
    *slot_of(function) = (struct kernel){function, name};
}

int __cudaGetKernel(const void **kernel, const void *function) {
    return *kernel = function, cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    return configured_stream = stream, cudaSuccess;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, cudaStream_t *stream) {
    return *stream = configured_stream, cudaSuccess;
}

// The GPU's clock runs at 1 GHz.
int cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments, size_t shared,
                     cudaStream_t stream) {
    TRACED;
    const char *name = slot_of(function)->name ?: "unregistered";
    int64_t duration = strstr(name, SPINNING_KERNEL) ? *(int64_t *)arguments[0] : null_kernel_time;
    return stream_queue(&call, stream, WORK_KERNEL, name, duration), cudaSuccess;
}

int __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
                       cudaStream_t stream) {
    return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

// For what no op of PyTorch's launches here, such as NCCL's kernels. The name is kept.
void null_launch(const char *name, int64_t duration, cudaStream_t stream) {
    __attribute__((cleanup(call_leave))) struct call call = call_enter("cudaLaunchKernel");
    stream_queue(&call, stream, WORK_KERNEL, strdup(name), duration);
}

// A handle of cuBLAS is only its stream.
int cublasCreate_v2(cudaStream_t **handle) {
    return *handle = calloc(1, sizeof **handle), 0;
}

int cublasSetStream_v2(cudaStream_t *handle, cudaStream_t stream) {
    return *handle = stream, 0;
}

static int multiply(cudaStream_t stream) {
    __attribute__((cleanup(call_leave))) struct call call = call_enter("cudaLaunchKernel");
    return stream_queue(&call, stream, WORK_KERNEL, "null_gemm", null_matmul_time), 0;
}

#define MATMUL(name)                 \
    int name(cudaStream_t *handle) { \
        return multiply(*handle);    \
    }
MATMUL(cublasSgemm_v2)
MATMUL(cublasSgemv_v2)
MATMUL(cublasSgemmStridedBatched)
MATMUL(cublasGemmEx)
MATMUL(cublasGemmStridedBatchedEx)

typedef const void *unused;

int cublasLtMatmulAlgoGetHeuristic(unused handle, unused operation, unused a, unused b, unused c,
                                   unused d, unused preference, int wanted, void *results,
                                   int *found) {
    return *found = 1, 0;
}

int cublasLtMatmul(unused handle, unused operation, unused alpha, unused a, unused a_layout,
                   unused b, unused b_layout, unused beta, unused c, unused c_layout, unused d,
                   unused d_layout, unused algorithm, unused workspace, size_t workspace_size,
                   cudaStream_t stream) {
    return multiply(stream);
}
