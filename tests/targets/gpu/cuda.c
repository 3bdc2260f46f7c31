// A double of libcuda, built on NVIDIA's header. Its GPUs 0 and 1 are NVML's 3 and 2.
#include <cuda.h>
#include <string.h>

static int is_initialized, is_active[2];

// Where a double of CUPTI hears of each launch, and of each other call.
void (*toy_tracer)(const char *function, const char *kernel, int device, long start, long end);

CUresult cuInit(unsigned flags) {
    return is_initialized = 1, CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    if (toy_tracer) toy_tracer("cuDeviceGetCount", NULL, 0, 0, 0);
    return *count = 2, is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    memset(uuid->bytes, 0xab, sizeof uuid->bytes);
    memcpy(uuid->bytes, (char[]){0, 0, 0, (char)(3 - device)}, 4);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    return cuDeviceGetUuid_v2(uuid, device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    return *active = is_active[device], CUDA_SUCCESS;
}

int toy_is_initialized(void) {
    return is_initialized;
}

void toy_use(int device) {
    is_initialized = is_active[device] = 1;
}

void toy_launch(const char *function, const char *kernel, int device, long start, long end) {
    if (toy_tracer) toy_tracer(function, kernel, device, start, end);
}
