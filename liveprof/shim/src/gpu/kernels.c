#include "gpu/kernels.h"

#include <string.h>

#include "base/pages.h"
#include "record/calls.h"
#include "wire/devices.h"

#define LAUNCH_BITS 20  // This holds 2 seconds of the busiest program's calls.
#define MAX_PATHS 8192
// With this bit, a path's id is a single op, because the table of paths was full.
#define ONLY_AN_OP 0x8000
#define MAX_INTERVALS 16384

// The intervals in which a GPU was busy, sorted and disjoint. They must be merged, because streams
// overlap and records come in any order.
struct busy_times {
    uint32_t count;
    uint64_t forgotten_until;
    struct interval {
        uint64_t start, end;
    } intervals[MAX_INTERVALS];
};

static struct {
    // The index is the low bits of a correlation id. An entry holds that id's high bits, and below
    // them the id of a path.
    uint32_t launches[1 << LAUNCH_BITS];
    struct busy_times busy[DEVICES];
} *table;

// A path is the ids of the ops that a thread was in, outermost first. Paths are never cleared,
// since a launch from the last tracing may still be adding one.
static struct names paths;

static bool is_counting, has_gap;

void kernels_set_counting(bool is_wanted) {
    STORE(is_counting, is_wanted);
}

bool kernels_reset(void) {
    if (!table) return names_init(&paths, MAX_PATHS) && (table = pages_reserve(sizeof *table));
    pages_clear(table, sizeof *table);
    return true;
}

void kernels_note_loss(uint64_t records) {
    count_drops(records);
    if (records) STORE(has_gap, true);
}

// Time whose records were lost must not pass for idle.
void kernels_end_round(void) {
    if (!EXCHANGE(has_gap, false)) return;
    for (uint8_t device = 0; device < DEVICES; device++) {
        struct busy_times *times = &table->busy[device];
        times->forgotten_until = times->count = 0;
    }
}

static uint32_t *launch_of(uint32_t correlation) {
    return &table->launches[correlation % (1 << LAUNCH_BITS)];
}

void kernels_note_launch(uint32_t correlation) {
    struct thread *thread = thread_current();
    if (!thread || thread->is_ours || !call_innermost(thread)) return;
    uint16_t ops[MAX_DEPTH];
    for (uint32_t i = 0; i < thread->depth; i++) ops[i] = LOAD(thread->tables->calls[i].op);
    struct text path = {(const char *)ops, thread->depth * sizeof *ops};
    uint32_t tag = correlation >> LAUNCH_BITS << 16;
    uint32_t id = names_intern(&paths, path) ?: ONLY_AN_OP | ops[thread->depth - 1];
    RELEASE(*launch_of(correlation), tag | id);
}

static bool is_on_path(struct text path, uint16_t op) {
    for (size_t offset = 0; offset < path.length; offset += sizeof op)
        if (!memcmp(path.bytes + offset, &op, sizeof op)) return true;
    return false;
}

// Returns the innermost op. The launch is kept, since one launch of a graph runs many kernels.
static uint16_t account_to_launchers(struct thread_buffer *buffer, uint32_t correlation,
                                     uint64_t time) {
    uint32_t launch = ACQUIRE(*launch_of(correlation));
    bool is_ours = launch >> 16 == correlation >> LAUNCH_BITS;
    uint16_t id = is_ours ? (uint16_t)launch : NO_NAME, only_op = id & ~ONLY_AN_OP, op = NO_NAME;
    const struct name *known = names_get(&paths, id);
    struct text path = known ? name_text(known) : (struct text){NULL, 0};
    if (id & ONLY_AN_OP) {
        path = (struct text){(const char *)&only_op, sizeof only_op};
        count_drop();  // The op's callers do not get this time.
    }
    for (uint32_t offset = 0; offset < path.length; offset += sizeof op) {
        memcpy(&op, path.bytes + offset, sizeof op);
        uint64_t *values =
            counter_table_values(&buffer->counters, counter_key(COUNTER_GPU_TIME, op, 0));
        if (!values) break;
        if (!is_on_path((struct text){path.bytes, offset}, op)) values[COLUMN_TOTAL] += time;
        if (offset + sizeof op == path.length) values[COLUMN_SELF] += time;
    }
    return op;
}

static void forget_older_half(struct busy_times *times) {
    times->count = MAX_INTERVALS / 2;
    times->forgotten_until = times->intervals[times->count - 1].end;
    memcpy(times->intervals, times->intervals + times->count, sizeof times->intervals / 2);
}

// Returns how much of the interval was not known to be busy yet.
static uint64_t add_interval(struct busy_times *times, struct interval added) {
    if (added.start < times->forgotten_until) added.start = times->forgotten_until;
    if (added.end <= added.start) return 0;
    struct interval *all = times->intervals;
    uint32_t after = times->count;
    while (after && all[after - 1].start > added.end) after--;
    uint32_t first = after;
    uint64_t known = 0;
    for (; first && all[first - 1].end >= added.start; first--) {
        struct interval met = all[first - 1];
        known += met.end - met.start;
        if (met.start < added.start) added.start = met.start;
        if (met.end > added.end) added.end = met.end;
    }
    memmove(all + first + 1, all + after, (times->count - after) * sizeof *all);
    times->count = times->count - (after - first) + 1;
    all[first] = added;
    return added.end - added.start - known;
}

static uint64_t extent_of(const struct busy_times *times) {
    if (!times->count) return 0;
    return times->intervals[times->count - 1].end -
           (times->forgotten_until ?: times->intervals[0].start);
}

// The observed time comes from the records, not the clock, since they arrive late and in bursts.
static void count_busy(struct thread_buffer *buffer, uint8_t device, const struct gpu_work *work) {
    struct busy_times *times = &table->busy[device];
    if (times->count == MAX_INTERVALS) forget_older_half(times);
    uint64_t *values =
        counter_table_values(&buffer->counters, counter_key(COUNTER_GPU_BUSY, 0, device));
    if (!values) return;
    uint64_t before = extent_of(times);
    values[COLUMN_BUSY] += add_interval(times, (struct interval){work->start, work->end});
    values[COLUMN_OBSERVED] += extent_of(times) - before;
}

void kernels_count(const struct gpu_work *work) {
    struct thread *thread = LOAD(is_counting) ? thread_current() : NULL;
    struct thread_buffer *buffer = thread ? thread_take_buffer(thread) : NULL;
    if (!buffer) {
        STORE(has_gap, true);
        return;
    }
    uint8_t device = gpu_numbered(work->ordinal);
    // A kernel that was still running at a forced flush has no times.
    if (device == CPU || !work->start || work->end < work->start) {
        kernels_note_loss(1);
    } else {
        uint64_t time = work->end - work->start;
        uint16_t launcher = account_to_launchers(buffer, work->correlation, time);
        struct op_tag tag = {work->is_copy ? COPY_SPAN : NOT_A_SPAN, device};
        uint16_t op = tagged_op(KERNEL_NAME, tag, work->name);
        thread_buffer_count_call(buffer, op, launcher, work->is_copy ? 0 : time, time);
        count_busy(buffer, device, work);
    }
    thread_return_buffer(thread, buffer);
}
