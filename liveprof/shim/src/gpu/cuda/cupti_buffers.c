#include "gpu/cuda/cupti_buffers.h"

#include <sys/mman.h>

#include "base/pages.h"
#include "gpu/kernels.h"

// CUPTI keeps a buffer until all its records are complete, so a large one would come late.
#define BUFFER_SIZE (256u << 10)
#define BUFFERS 64
#define SPARE_SIZE (BUFFER_SIZE - 136)  // This odd size tells it from other profilers'.

enum state { FREE, WITH_CUPTI, FILLED };

static uint8_t (*buffers)[BUFFER_SIZE];
static enum state states[BUFFERS];
static size_t filled_sizes[BUFFERS];
static record_reader read_next;

bool cupti_buffers_reset(record_reader next_record, bool was_finalized) {
    STORE(read_next, next_record);
    for (size_t index = 0; index < BUFFERS; index++)
        if (!CAS(states[index], FILLED, FREE) && was_finalized) STORE(states[index], FREE);
    return buffers || (buffers = pages_reserve(BUFFERS * sizeof *buffers));
}

// Before CUDA 12.9, CUPTI can crash if it gets no buffer. So when ours run out it gets a spare one,
// whose records count as dropped.
void cupti_buffer_requested(uint8_t **buffer, size_t *size, size_t *most_records) {
    size_t index = 0;
    while (index < BUFFERS && !CAS(states[index], FREE, WITH_CUPTI)) index++;
    *buffer = index < BUFFERS ? buffers[index] : pages_reserve(SPARE_SIZE);
    *size = index < BUFFERS ? BUFFER_SIZE : *buffer ? SPARE_SIZE : 0;
    *most_records = 0;
}

void cupti_buffer_completed(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                            size_t filled) {
    (void)context, (void)stream;
    size_t index = ((uintptr_t)buffer - (uintptr_t)buffers) / BUFFER_SIZE;
    if (index < BUFFERS) {
        filled_sizes[index] = filled;
        RELEASE(states[index], FILLED);
    } else if (buffer && size == SPARE_SIZE) {
        size_t count = 0;
        for (const struct activity *record = NULL; LOAD(read_next)(buffer, filled, &record) == 0;)
            count++;
        kernels_note_loss(count);
        munmap(buffer, size);
    }
}

static const char *name_of_copy(uint8_t direction) {
    static const char *const names[] = {
        [1] = "Memcpy HtoD", "Memcpy DtoH", [8] = "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP"};
    return direction < LENGTH(names) && names[direction] ? names[direction] : "Memcpy";
}

static void count_work(const struct activity *record, uint32_t ordinal, uint32_t correlation,
                       const char *name) {
    bool is_copy = record->kind != KIND_KERNEL;
    kernels_count(
        &(struct gpu_work){record->start, record->end, ordinal, correlation, name, is_copy});
}

static void count_record(const struct activity *record) {
    const struct kernel_record *kernel = (const void *)record;
    const struct copy_record *copy = (const void *)record;
    const struct peer_copy_record *peer_copy = (const void *)record;
    switch (record->kind) {
    case KIND_KERNEL:
        count_work(record, kernel->device, kernel->correlation, kernel->name ?: "(unnamed kernel)");
        break;
    case KIND_COPY:
        count_work(record, copy->device, copy->correlation, name_of_copy(record->direction));
        break;
    case KIND_FILL:
        count_work(record, copy->device, copy->correlation, "Memset");
        break;
    case KIND_PEER_COPY:
        count_work(record, peer_copy->device, peer_copy->correlation,
                   name_of_copy(record->direction));
        break;
    }
}

void cupti_buffers_read(void) {
    for (size_t index = 0; index < BUFFERS; index++) {
        if (ACQUIRE(states[index]) != FILLED) continue;
        const struct activity *record = NULL;
        while (read_next(buffers[index], filled_sizes[index], &record) == 0) count_record(record);
        RELEASE(states[index], FREE);
    }
    kernels_end_round();
}
