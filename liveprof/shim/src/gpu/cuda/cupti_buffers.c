#include "gpu/cuda/cupti_buffers.h"

#include <sys/mman.h>
#include <time.h>

#include "base/clock.h"
#include "base/pages.h"
#include "gpu/kernels.h"

// CUPTI keeps a buffer until all its records are complete, so a large one would come late.
#define BUFFER_SIZE (256u << 10)
#define BUFFERS 64
#define SPARE_SIZE (BUFFER_SIZE - 136)  // This odd size tells it from other profilers'.
#define USUAL_RECORD_SIZE 200

enum state { FREE, WITH_CUPTI, FILLED };

static uint8_t (*buffers)[BUFFER_SIZE];
static enum state states[BUFFERS];
static size_t filled_sizes[BUFFERS];
static uint64_t fill_numbers[BUFFERS], last_fill_number, next_to_read;
static record_reader read_next;
static uint64_t clock_offset;

static uint64_t wall_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

bool cupti_buffers_reset(record_reader next_record, bool is_on_wall_clock) {
    STORE(read_next, next_record);
    clock_offset = is_on_wall_clock ? wall_clock() - clock_monotonic() : 0;
    for (size_t index = 0; index < BUFFERS; index++) CAS(states[index], FILLED, FREE);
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
        fill_numbers[index] = FETCH_ADD(last_fill_number, 1);
        RELEASE(states[index], FILLED);
    } else if (buffer && size == SPARE_SIZE) {
        FETCH_ADD(last_fill_number, 1);  // The reader will miss this number.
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

static void count_record(const struct activity *record) {
    const struct kernel_record *kernel = (const void *)record;
    const struct copy_record *copy = (const void *)record;
    const struct peer_copy_record *peer_copy = (const void *)record;
    struct gpu_work work;
#define WORK_OF(typed, its_name)                                                                \
    (struct gpu_work) {                                                                         \
        record->start - clock_offset, record->end - clock_offset, typed->device, typed->stream, \
            typed->correlation, its_name, record->kind != KIND_KERNEL                           \
    }
    switch (record->kind) {
    case KIND_KERNEL:
        work = WORK_OF(kernel, kernel->name ?: "(unnamed kernel)");
        break;
    case KIND_COPY:
        work = WORK_OF(copy, name_of_copy(record->direction));
        break;
    case KIND_FILL:
        work = WORK_OF(copy, "Memset");
        break;
    case KIND_PEER_COPY:
        work = WORK_OF(peer_copy, name_of_copy(record->direction));
        break;
    default:
        return;
    }
    kernels_count(&work);
}

// Nothing can be read past a bad record, so the number of those that are lost is an estimate.
static void read_buffer(uint8_t *buffer, size_t filled) {
    const struct activity *record = NULL;
    const uint8_t *last = buffer;
    int result;
    for (; !(result = read_next(buffer, filled, &record)); last = (const uint8_t *)record)
        count_record(record);
    if (result != RESULT_NO_MORE_RECORDS)
        kernels_note_loss((size_t)(buffer + filled - last) / USUAL_RECORD_SIZE ?: 1);
}

// Returns BUFFERS if none is filled.
static size_t first_filled(void) {
    size_t first = BUFFERS;
    for (size_t index = 0; index < BUFFERS; index++) {
        if (ACQUIRE(states[index]) != FILLED) continue;
        if (first == BUFFERS || fill_numbers[index] < fill_numbers[first]) first = index;
    }
    return first;
}

// In the order in which they were filled, since busy times are only remembered for a while.
void cupti_buffers_read(void) {
    for (size_t count = 0, index; count < BUFFERS && (index = first_filled()) < BUFFERS; count++) {
        if (fill_numbers[index] != next_to_read) kernels_skip_lost_time();
        next_to_read = fill_numbers[index] + 1;
        read_buffer(buffers[index], filled_sizes[index]);
        RELEASE(states[index], FREE);
    }
    kernels_end_round();
}
