#include "gpu/kernels.h"

#include <string.h>

#include "base/clock.h"
#include "base/pages.h"
#include "gpu/intervals.h"
#include "gpu/launches.h"
#include "record/capture.h"
#include "record/spans.h"
#include "wire/devices.h"

#define SHORTEST_LISTED_GAP MILLISECOND
#define SETTLING_TIME (300 * MILLISECOND)  // Until then, a late record may still fill a gap.
#define MOST_DRIFT (20 * MICROSECOND)
#define CLOCK_LEEWAY (10 * SECOND)

// `analysis/model/rows/kernels.py` has the same list.
static const char *const COLLECTIVES[] = {
    "ncclKernel",    "ncclDevKernel",    "ncclSymk",          "cross_device_reduce", "_shot_all_",
    "multimem_all_", "allreduce_fusion", "all_reduce_kernel", "AllReduceKernel",
};

static struct gpu {
    struct intervals busy, communicating, computing, in_kernels;
    uint64_t gaps_listed_until;
} (*gpus)[DEVICES];

static bool is_counting, has_gap;
static uint64_t began_at, clock_offset;

void kernels_set_counting(bool is_wanted) {
    STORE(is_counting, is_wanted);
}

bool kernels_reset(void) {
    began_at = clock_monotonic();
    clock_offset = began_at - clock_fast();
    if (gpus) pages_clear(gpus, sizeof *gpus);
    return launches_reset() && pages_reserve_once((void **)&gpus, sizeof *gpus);
}

void kernels_note_loss(uint64_t records) {
    count_drops(records);
    if (records) STORE(has_gap, true);
}

static uint64_t *totals_of(struct thread_buffer *buffer, uint8_t device) {
    return counter_table_values(&buffer->counters, counter_key(COUNTER_GPU_BUSY, 0, device));
}

static uint64_t on_fast_clock(uint64_t time) {
    return time - clock_offset;
}

// Every change makes two kernels of a stream seem to overlap, so small ones are left out.
static void follow_clock(void) {
    uint64_t offset = clock_monotonic() - clock_fast();
    if (offset - clock_offset + MOST_DRIFT > 2 * MOST_DRIFT) clock_offset = offset;
}

// The sampler looks up what the host did in each of these.
static void list_gaps(struct thread_buffer *buffer, uint8_t device, uint64_t until) {
    struct gpu *gpu = &(*gpus)[device];
    for (uint32_t i = 1; i < gpu->busy.count && gpu->busy.all[i].start <= until; i++) {
        uint64_t start = gpu->busy.all[i - 1].end, length = gpu->busy.all[i].start - start;
        if (start < gpu->gaps_listed_until || length < SHORTEST_LISTED_GAP) continue;
        gpu->gaps_listed_until = start + length;
        span_list_idle_gap(device - gpu_numbered(0), on_fast_clock(start), length);
        uint64_t *totals = totals_of(buffer, device);
        if (totals) totals[COLUMN_LONG_GAPS] += length;
    }
}

void kernels_skip_lost_time(void) {
    for (uint8_t device = 0; device < DEVICES; device++) intervals_clear(&(*gpus)[device].busy);
}

void kernels_end_round(void) {
    follow_clock();
    if (EXCHANGE(has_gap, false)) kernels_skip_lost_time();
    struct thread *thread = LOAD(is_counting) ? thread_current() : NULL;
    struct thread_buffer *buffer = thread ? thread_take_buffer(thread) : NULL;
    if (!buffer) return;
    for (uint8_t device = 0; device < DEVICES; device++)
        list_gaps(buffer, device, clock_monotonic() - SETTLING_TIME);
    thread_return_buffer(thread, buffer);
}

static bool is_collective(uint16_t op, const char *name) {
    enum { UNKNOWN, YES, NO };
    static uint8_t answers[UINT16_MAX + 1];
    for (size_t i = 0; !answers[op] && i < LENGTH(COLLECTIVES); i++)
        if (strstr(name, COLLECTIVES[i])) answers[op] = YES;
    return (answers[op] = answers[op] ?: NO) == YES;
}

// The observed time comes from the records, not the clock, since they arrive late and in bursts.
// Returns by how much the GPU's busy time has grown.
static uint64_t count_busy(struct thread_buffer *buffer, uint8_t device, uint16_t op,
                           const struct gpu_work *work) {
    struct gpu *gpu = &(*gpus)[device];
    struct interval interval = {work->start, work->end};
    uint64_t *totals = totals_of(buffer, device), before = intervals_extent(&gpu->busy);
    if (!totals) return 0;
    if (gpu->busy.count == MAX_INTERVALS)  // The older half is about to be forgotten.
        list_gaps(buffer, device, gpu->busy.all[MAX_INTERVALS / 2].start);
    uint64_t added = intervals_add(&gpu->busy, interval);
    totals[COLUMN_BUSY] += added;
    totals[COLUMN_OBSERVED] += intervals_extent(&gpu->busy) - before;
    if (work->is_copy) return added;
    totals[COLUMN_IN_KERNELS] += intervals_add(&gpu->in_kernels, interval);
    if (is_collective(op, work->name))
        totals[COLUMN_COMMUNICATING] += intervals_add(&gpu->communicating, interval);
    else totals[COLUMN_COMPUTING] += intervals_add(&gpu->computing, interval);
    return added;
}

// A kernel that was still running at a forced flush has no times. And CUPTI has been known to give
// a record on another clock, which would pass for years of idle time.
static bool has_true_times(const struct gpu_work *work) {
    return work->start && work->start + CLOCK_LEEWAY >= began_at && work->start <= work->end &&
           work->end <= clock_monotonic() + CLOCK_LEEWAY;
}

void kernels_count(const struct gpu_work *work) {
    struct thread *thread = LOAD(is_counting) ? thread_current() : NULL;
    struct thread_buffer *buffer = thread ? thread_take_buffer(thread) : NULL;
    if (!buffer) {
        STORE(has_gap, true);
        return;
    }
    uint8_t device = gpu_numbered(work->ordinal);
    if (device == CPU || !has_true_times(work)) {
        kernels_note_loss(1);
    } else {
        struct op_tag tag = {work->is_copy ? COPY_SPAN : NOT_A_SPAN, device};
        uint16_t op = tagged_op(KERNEL_NAME, tag, work->name);
        uint64_t time = work->end - work->start, added = count_busy(buffer, device, op, work);
        uint16_t launcher = launch_account(buffer, work->correlation, time, added);
        thread_buffer_count_call(buffer, op, launcher, work->is_copy ? 0 : time, time);
        uint64_t start = on_fast_clock(work->start);
        capture_call(STREAM_TID(work->ordinal, work->stream), op, start, start + time);
    }
    thread_return_buffer(thread, buffer);
}
