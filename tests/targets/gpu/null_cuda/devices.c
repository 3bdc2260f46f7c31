#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime.h"

#define CUDA_VERSION 13000
#define NVML_INDEX(device) (3 - (device))

__thread int current_device, last_error;

struct ledger_entry *ledger_of(int device) {
    static struct ledger_entry *entries[DEVICES];
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (entries[device]) return entries[device];
    pthread_mutex_lock(&lock);
    if (!entries[device]) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d." LEDGER_NAME ".%d", getenv("NVML_DOUBLE"),
                 NVML_INDEX(device), getpid());
        struct ledger_entry first = {.pid = getpid(), .memory = NULL_CONTEXT_MEMORY};
        int file = open(path, O_RDWR | O_CREAT, 0644);
        if (write(file, &first, sizeof first) != sizeof first) abort();
        entries[device] = mmap(NULL, sizeof first, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        toy_use(device);
    }
    pthread_mutex_unlock(&lock);
    return entries[device];
}

struct call call_enter(const char *function) {
    struct tracer *tracer = toy_tracer;
    return (struct call){function, tracer, tracer ? tracer->enter(function) : 0};
}

void call_leave(struct call *call) {
    if (call->tracer) call->tracer->leave(call->function, call->correlation);
}

int cuInit(unsigned flags);

int cudaGetDeviceCount(int *count) {
    return *count = DEVICES, cuInit(0);
}

int cudaGetDevice(int *device) {
    return *device = current_device, cudaSuccess;
}

int cudaSetDevice(int device) {
    return ledger_of(current_device = device), cudaSuccess;
}

int cudaDriverGetVersion(int *version) {
    return *version = CUDA_VERSION, cudaSuccess;
}

int cudaRuntimeGetVersion(int *version) {
    return *version = CUDA_VERSION, cudaSuccess;
}

int cudaPeekAtLastError(void) {
    return last_error;
}

int cudaGetLastError(void) {
    int error = last_error;
    return last_error = cudaSuccess, error;
}

const char *cudaGetErrorString(int error) {
    return error == cudaErrorMemoryAllocation ? "out of memory" : "an error of the null runtime";
}

const char *cudaGetErrorName(int error) {
    return cudaGetErrorString(error);
}

int cuDeviceGetUuid_v2(void *uuid, int device);

int cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    *properties = (struct cudaDeviceProp){
        .name = "Null GPU",
        .major = 8,
        .totalGlobalMem = NULL_GPU_MEMORY,
        .pciBusID = NVML_INDEX(device),
        .multiProcessorCount = 108,
        .warpSize = 32,
        .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiProcessor = 2048,
        .maxBlocksPerMultiProcessor = 32,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {INT32_MAX, UINT16_MAX, UINT16_MAX},
        .regsPerBlock = 65536,
        .regsPerMultiprocessor = 65536,
        .sharedMemPerBlock = 48 << 10,
        .sharedMemPerBlockOptin = 163 << 10,
    };
    return cuDeviceGetUuid_v2(&properties->uuid, device);
}

int cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    *attributes = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = 1024, .ptxVersion = 80, .binaryVersion = 80};
    return cudaSuccess;
}

int cuCtxGetCurrent(void **context) {
    return *context = ledger_of(current_device), cudaSuccess;
}

static int succeed(void) {
    return cudaSuccess;
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     uint64_t flags, enum cudaDriverEntryPointQueryResult *status) {
    *function = dlsym(RTLD_DEFAULT, name) ?: (void *)succeed;
    return *status = cudaDriverEntryPointSuccess, cudaSuccess;
}
