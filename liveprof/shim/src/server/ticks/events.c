#include "server/ticks/events.h"

#include "base/clock.h"
#include "python/phases.h"
#include "python/python_lines.h"
#include "record/modules.h"
#include "record/ops.h"
#include "wire/devices.h"

void write_names(struct batch *batch, struct names_reported *reported) {
    reported->ops = ops_write_names(batch, reported->ops);
    reported->modules = modules_write_names(batch, reported->modules);
    reported->lines = python_lines_write_names(batch, reported->lines);
}

// Writes all the latency rows of one op as one event, and returns the row after them.
static const struct counter_row *write_latency(struct batch *batch, const struct counter_row *row,
                                               const struct counter_row *end) {
    uint32_t op = row_op(row);
    batch_event(batch, "op_latency", 2);
    pack_uint(batch->out, op);
    struct open_array pairs = pack_array_begin(batch->out);
    unsigned previous = 0;
    for (; row < end && row_kind(row) == COUNTER_LATENCY && row_op(row) == op; row++) {
        for (unsigned column = 0; column < BUCKETS_PER_ROW; column++) {
            if (!row->values[column]) continue;
            unsigned bucket = row_detail(row) * BUCKETS_PER_ROW + column;
            pack_uint(batch->out, bucket - previous);
            pack_uint(batch->out, row->values[column]);
            pairs.count += 2;
            previous = bucket;
        }
    }
    pack_array_end(batch->out, pairs);
    return row;
}

static void write_row(struct batch *batch, const struct counter_row *row) {
    const uint64_t *values = row->values;
    switch (row_kind(row)) {
    case COUNTER_CALLS:
        BATCH_NUMBERS(batch, "op_calls", row_op(row), row_detail(row), values[COLUMN_CALLS],
                      values[COLUMN_SELF], values[COLUMN_TOTAL], values[COLUMN_LONGEST],
                      values[COLUMN_ESTIMATED_CALLS], values[COLUMN_ESTIMATED_SELF]);
        break;
    case COUNTER_NESTED:
        BATCH_NUMBERS(batch, "nested_time", row_op(row), values[0]);
        break;
    case COUNTER_OUTCOME:
        BATCH_NUMBERS(batch, "call_outcomes", row_op(row), values[COLUMN_OUTCOMES],
                      values[COLUMN_EXCEPTIONS], values[COLUMN_AWAITING]);
        break;
    case COUNTER_MODULE:
        BATCH_NUMBERS(batch, "module_time", row_op(row), row_detail(row),
                      values[COLUMN_MODULE_SELF], 0, 0, values[COLUMN_BACKWARD_SELF],
                      values[COLUMN_FORWARD_CALLS], values[COLUMN_MODULE_FLOPS],
                      values[COLUMN_OUTPUT_BYTES], values[COLUMN_MODULE_CALLS]);
        break;
    case COUNTER_WORK:
        BATCH_NUMBERS(batch, "op_work", row_op(row), values[COLUMN_KNOWN_CALLS],
                      values[COLUMN_UNKNOWN_CALLS], values[COLUMN_FLOPS], values[COLUMN_BYTES]);
        break;
    case COUNTER_INSTANCE:
        BATCH_NUMBERS(batch, "module_time", row_op(row), row_detail(row), values[COLUMN_SELF],
                      values[COLUMN_CALLS], values[COLUMN_TOTAL]);
        break;
    case COUNTER_TEAM:
        BATCH_NUMBERS(batch, "team_times", row_op(row), values[COLUMN_WORKING],
                      values[COLUMN_SPINNING]);
        break;
    case COUNTER_TOKENS:
        BATCH_NUMBERS(batch, "tokens", values[COLUMN_DECODED], values[COLUMN_PROMPT]);
        break;
    case COUNTER_REQUESTS:
    case COUNTER_CHANNEL:
        BATCH_NUMBERS(batch,
                      row_kind(row) == COUNTER_CHANNEL ? "channel_requests" : "tensor_requests",
                      row_op(row), values[0], values[1], values[2], values[3]);
        break;
    case COUNTER_CORE:
        BATCH_NUMBERS(batch, "core_time", row_op(row), values[0]);
        break;
    case COUNTER_CYCLES:
        BATCH_NUMBERS(batch, "cycles", values[0]);
        break;
    case COUNTER_GPU_TIME:
        BATCH_NUMBERS(batch, "gpu_time", row_op(row), values[COLUMN_SELF], values[COLUMN_TOTAL]);
        break;
    case COUNTER_GPU_BUSY:
        batch_event(batch, "gpu_busy", 7);
        pack_device(batch->out, row_detail(row));
        for (int column = COLUMN_OBSERVED; column <= COLUMN_LONG_GAPS; column++)
            pack_uint(batch->out, values[column]);
        break;
    case COUNTER_GPU_LINE:
        BATCH_NUMBERS(batch, "launch_line", row_op(row), row_detail(row), values[0]);
        break;
    case COUNTER_GPU_PHASE:
        batch_event(batch, "gpu_phase", 2);
        pack_string(batch->out, phase_name(row_op(row)));
        pack_uint(batch->out, values[0]);
        break;
    case COUNTER_MEMORY:
        batch_event(batch, "allocations", 6);
        pack_uint(batch->out, row_op(row));
        pack_device(batch->out, row_detail(row));
        for (int column = COLUMN_ALLOCATIONS; column <= COLUMN_FREED; column++)
            pack_uint(batch->out, values[column]);
        break;
    case COUNTER_GAPS:
        batch_event(batch, "memory_gaps", 3);
        pack_device(batch->out, row_detail(row));
        pack_uint(batch->out, values[COLUMN_UNKNOWN_FREES]);
        pack_uint(batch->out, values[COLUMN_UNTRACKED]);
        break;
    case COUNTER_LATENCY:
    case COUNTER_LIVE_BY_SITE:
        break;
    }
}

static int lowest_key_first(const void *left, const void *right) {
    uint64_t first = ((const struct counter_row *)left)->key;
    uint64_t second = ((const struct counter_row *)right)->key;
    return (first > second) - (first < second);
}

void write_counters(struct batch *batch, struct counter_table *counters) {
    counter_table_sort(counters, lowest_key_first);
    for (const struct counter_row *row = counters->rows, *end = row + counters->count; row < end;) {
        if (row_kind(row) == COUNTER_LATENCY) row = write_latency(batch, row, end);
        else write_row(batch, row++);
    }
}

void write_call_sample(struct batch *batch, const struct call_sample *sample) {
    batch_event(batch, "call_sample", 6);
    pack_uint(batch->out, sample->op);
    pack_uint(batch->out, sample->module);
    pack_uint(batch->out, sample->duration);
    pack_array(batch->out, sample->inputs.count);
    for (unsigned i = 0; i < sample->inputs.count; i++) {
        pack_array(batch->out, 2);
        pack_shape(batch->out, sample->inputs.shapes[i]);
    }
    pack_uint(batch->out, sample->tid);
    pack_uint(batch->out, clock_between(sample->ended_at, clock_fast()) / MILLISECOND);
}

void write_memory_level(struct batch *batch, uint8_t device, const struct memory_level *level) {
    uint64_t live = LOAD(level->live), peak = LOAD(level->peak);
    batch_event(batch, "memory_level", 3);
    pack_device(batch->out, device);
    pack_uint(batch->out, live);
    pack_uint(batch->out, peak > live ? peak : live);
}

void write_calls_in_progress(struct batch *batch, const struct counter_file *file, uint64_t now) {
    uint32_t status_count = LOAD(file->status_count);
    for (uint32_t index = 0; index < status_count && index < MAX_THREADS; index++) {
        uint64_t calls[MAX_DEPTH], tid = LOAD(file->statuses[index].tid);
        uint32_t count = tid ? status_read(&file->statuses[index], calls) : 0;
        if (!count) continue;
        batch_event(batch, "thread_calls", 2);
        pack_uint(batch->out, tid);
        pack_array(batch->out, count);
        for (uint32_t i = 0; i < count; i++) {
            pack_array(batch->out, 2);
            pack_uint(batch->out, status_op(calls[i]));
            pack_uint(batch->out, clock_between(status_start(calls[i]), now));
        }
    }
}

void write_roles(struct batch *batch) {
    for (uint32_t index = 0; index < threads_count(); index++) {
        const struct thread *thread = threads_get(index);
        uint64_t role = thread ? LOAD(thread->role) : 0, leader = thread ? LOAD(thread->leader) : 0;
        if ((role || leader) && ACQUIRE(thread->epoch) == threads_epoch())
            BATCH_NUMBERS(batch, "thread_role", LOAD(thread->tid), role, leader);
    }
}
