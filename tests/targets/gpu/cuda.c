// A double of libcuda, built on NVIDIA's header. Its GPUs 0 and 1 are NVML's 3 and 2.
#include <cuda.h>
#include <pthread.h>
#include <string.h>

#include "tracer.h"

static int is_initialized, is_active[2];

struct tracer *toy_tracer;

static void forget(void) {
    is_initialized = is_active[0] = is_active[1] = 0;
}

// A fork cannot use its parent's contexts.
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget);
}

CUresult cuInit(unsigned flags) {
    return is_initialized = 1, CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    toy_launch("cuDeviceGetCount", NULL, 0, 0, 0);
    return *count = 2, is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    memset(uuid->bytes, 0xab, sizeof uuid->bytes);
    memcpy(uuid->bytes, (char[]){0, 0, 0, (char)(3 - device)}, 4);
    return CUDA_SUCCESS;
}

#undef cuDeviceGetUuid  // From CUDA 13, the header makes it the one above.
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
    struct tracer *tracer = toy_tracer;
    if (!tracer) return;
    struct work work = {WORK_KERNEL,          kernel, device, 7, tracer->started + start,
                        tracer->started + end};
    if (!strcmp(function, "cudaMemcpy")) work.kind = WORK_COPY_TO_GPU;
    if (!strcmp(function, "cudaMemcpyPeer")) work.kind = WORK_PEER_COPY;
    if (!strcmp(function, "cudaMemset")) work.kind = WORK_FILL;
    uint32_t correlation = tracer->enter(function);
    int count = strstr(function, "GraphLaunch") ? 3 : kernel || work.kind != WORK_KERNEL;
    while (count--) tracer->queue(work, correlation);
    tracer->leave(function, correlation);
}
