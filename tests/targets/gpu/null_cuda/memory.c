#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime.h"

#define HEADER_SIZE 4096
#define COPY_TIME(bytes) (2000 + (int64_t)(bytes) / 20)  // At 20 GB/s.

struct header {
    size_t size;
    int device;
};

// As on a GPU, the mapping is not among the process's private memory.
static void *map(size_t size, int device) {
    int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
    struct header *header = mmap(NULL, HEADER_SIZE + size, PROT_READ | PROT_WRITE, flags, -1, 0);
    *header = (struct header){size, device};
    return (char *)header + HEADER_SIZE;
}

static struct header unmap(void *memory) {
    struct header *header = (void *)((char *)memory - HEADER_SIZE), copy = *header;
    munmap(header, HEADER_SIZE + header->size);
    return copy;
}

int cudaMalloc(void **memory, size_t size) {
    TRACED;
    struct ledger_entry *ledger = ledger_of(current_device);
    if (ledger->memory + size > NULL_GPU_MEMORY) return last_error = cudaErrorMemoryAllocation;
    __sync_add_and_fetch(&ledger->memory, size);
    return *memory = map(size, current_device), cudaSuccess;
}

int cudaFree(void *memory) {
    TRACED;
    if (!memory) return ledger_of(current_device), cudaSuccess;
    struct header header = unmap(memory);
    return __sync_sub_and_fetch(&ledger_of(header.device)->memory, header.size), cudaSuccess;
}

int cudaHostAlloc(void **memory, size_t size, unsigned flags) {
    return memset(*memory = map(size, 0), 0, size), cudaSuccess;
}

int cudaFreeHost(void *memory) {
    return unmap(memory), cudaSuccess;
}

int cudaMemGetInfo(size_t *left, size_t *total) {
    return *total = NULL_GPU_MEMORY, *left = *total - ledger_of(current_device)->memory,
           cudaSuccess;
}

int cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *memory) {
    return *attributes = (struct cudaPointerAttributes){0}, cudaSuccess;
}

// Only the host can see what memory holds, so only small copies, such as of a loss, are made.
static void copy(const struct call *call, void *to, const void *from, size_t size,
                 enum cudaMemcpyKind direction, cudaStream_t stream) {
    enum work_kind kind = direction == cudaMemcpyHostToDevice   ? WORK_COPY_TO_GPU
                          : direction == cudaMemcpyDeviceToHost ? WORK_COPY_TO_HOST
                                                                : WORK_COPY_ON_GPU;
    if (size <= HEADER_SIZE) memmove(to, from, size);
    stream_queue(call, stream, kind, NULL, COPY_TIME(size));
}

// The memory of the host is taken to be pageable, for which a copy to it blocks.
int cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind direction,
                    cudaStream_t stream) {
    TRACED;
    copy(&call, to, from, size, direction, stream);
    if (direction == cudaMemcpyDeviceToHost && size > HEADER_SIZE) stream_wait(stream);
    return cudaSuccess;
}

int cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind direction) {
    TRACED;
    return copy(&call, to, from, size, direction, NULL), stream_wait(NULL), cudaSuccess;
}

int cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
    TRACED;
    return stream_queue(&call, stream, WORK_FILL, NULL, COPY_TIME(0)), cudaSuccess;
}

// These two are for PyTorch's pluggable allocator.
void *null_allocate(size_t size, int device, cudaStream_t stream) {
    void *memory = NULL;
    return cudaMalloc(&memory, size), memory;
}

void null_free(void *memory, size_t size, int device, cudaStream_t stream) {
    cudaFree(memory);
}
