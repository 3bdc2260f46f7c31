#include "gpu/launches.h"

#include <string.h>

#include "base/clock.h"
#include "base/pages.h"
#include "python/phases.h"
#include "python/python_lines.h"
#include "record/calls.h"

#define LAUNCH_BITS 20  // This holds 2 seconds of the busiest program's calls.
#define MAX_PATHS 8192
// With this bit, a path's id is a single op, because the table of paths was full.
#define ONLY_AN_OP 0x8000

union launch {
    struct {
        uint16_t tag;  // The high bits of its correlation id.
        uint16_t path;
        uint16_t line;  // Only for a launch that counts as a call.
        uint8_t phase;
    };
    uint64_t word;
};

// The index is the low bits of a correlation id.
static uint64_t (*launches)[1 << LAUNCH_BITS];

// A path is the ids of the ops that a thread was in, outermost first. Paths are never cleared,
// since a launch from the last tracing may still be adding one.
static struct names paths;

bool launches_reset(void) {
    if (!launches)
        return names_init(&paths, MAX_PATHS) && (launches = pages_reserve(sizeof *launches));
    pages_clear(launches, sizeof *launches);
    return true;
}

static uint64_t *launch_of(uint32_t correlation) {
    return &(*launches)[correlation % (1 << LAUNCH_BITS)];
}

// A label does not count, since it says little about any one kernel.
static bool is_in_op(const struct thread *thread) {
    const struct call *calls = thread->tables->calls;
    for (const struct call *call = calls; call < calls + thread->depth; call++)
        if (call->is_operator || call->is_node || call->attribution >= IS_IN_ITS_MODULE)
            return true;
    return false;
}

// The viewer has some of CUDA's functions timed by hooks of their own.
static bool is_call_of(const struct call *call, const char *function) {
    const struct name *name = call && !call->is_operator ? names_get(&op_names, call->op) : NULL;
    return name && text_equals(name_text(name), function);
}

void launch_begin(uint32_t correlation, const char *function, bool is_of_graph) {
    struct thread *thread = thread_at_work();
    // A call of the runtime makes one of the driver, with the same id.
    if (!thread || thread->tables->launch.correlation == correlation) return;
    const struct call *caller = call_innermost(thread);
    uint16_t ops[MAX_DEPTH + 1];
    uint32_t count = thread->depth;
    for (uint32_t i = 0; i < count; i++) ops[i] = LOAD(thread->tables->calls[i].op);

    union launch launch = {.word = 0};
    struct open_launch open = {correlation, .caller = caller ? caller->op : NO_NAME};
    bool is_hooked = is_call_of(caller, function);
    if (is_of_graph || !is_in_op(thread)) {
        launch.line = python_current_line(thread);
        open.start = clock_fast();
        if (!is_hooked)
            ops[count++] = open.op = tagged_op(OPERATOR_NAME, (struct op_tag){0}, function);
    } else if (is_hooked) {
        count--;  // The op around it says more.
    }
    thread->tables->launch = open;
    struct text path = {(const char *)ops, count * sizeof *ops};
    launch.tag = (uint16_t)(correlation >> LAUNCH_BITS);
    launch.path = names_intern(&paths, path) ?: ONLY_AN_OP | ops[count - 1];
    launch.phase = phase_of(thread, python_current_module(thread));
    RELEASE(*launch_of(correlation), launch.word);
}

// The call was never on the thread's stack, where it would stay if tracing ended before it did.
void launch_end(uint32_t correlation) {
    struct thread *thread = thread_current();
    struct open_launch open = thread ? thread->tables->launch : (struct open_launch){0};
    if (open.correlation != correlation || open.op == NO_NAME) return;
    thread->tables->launch.op = NO_NAME;
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (!buffer) return;
    thread_buffer_count_call(buffer, open.op, open.caller, 0,
                             clock_between(open.start, clock_fast()));
    thread_return_buffer(thread, buffer);
}

static bool is_on_path(struct text path, uint16_t op) {
    for (size_t offset = 0; offset < path.length; offset += sizeof op)
        if (!memcmp(path.bytes + offset, &op, sizeof op)) return true;
    return false;
}

static uint16_t account_to_path(struct thread_buffer *buffer, uint16_t id, uint64_t time) {
    uint16_t only_op = id & ~ONLY_AN_OP, op = NO_NAME;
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

static void add_time(struct thread_buffer *buffer, uint64_t key, uint64_t time) {
    uint64_t *values = counter_table_values(&buffer->counters, key);
    if (values) values[0] += time;
}

// The launch is kept, since one launch of a graph runs many kernels.
uint16_t launch_account(struct thread_buffer *buffer, uint32_t correlation, uint64_t time,
                        uint64_t busy_time) {
    union launch launch = {.word = ACQUIRE(*launch_of(correlation))};
    if (launch.tag != correlation >> LAUNCH_BITS) launch.word = 0;
    uint16_t op = account_to_path(buffer, launch.path, time);
    if (launch.line) add_time(buffer, counter_key(COUNTER_GPU_LINE, op, launch.line), time);
    add_time(buffer, counter_key(COUNTER_GPU_PHASE, launch.phase ?: PHASE_OTHER, 0), busy_time);
    return op;
}
