#include "engines/xla/thunks.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/pages.h"
#include "record/calls.h"
#include "record/modules.h"
#include "record/sampling.h"

#define CACHED_THUNK_BITS 14
#define MAX_PART 255
#define TAG_MASK 0xfffff
#define TIME_UNIT 32
#define TINY_THUNK (UINT8_MAX * TIME_UNIT)  // Timing a longer one costs under 1% of it.
#define MOST_RARITY 7
#define SKIPPED_THUNK_COST 15

// What a call keeps in its `scratch`.
enum { ITS_ENTRY, ITS_RARITY };

// This is libstdc++'s.
struct string {
    const char *bytes;
    size_t length;
    union {
        size_t capacity;
        char short_text[16];
    };
};

struct thunk {
    const void *vtable;
    int kind;
    struct string instruction, function;
    int64_t function_id;  // Each compile has its own.
};

union cached_thunk {
    struct {
        uint32_t tag : 20;
        uint32_t rarity : 4;  // It is timed once in 2 to this power of calls.
        uint32_t time : 8;    // Of the last call that was timed, in TIME_UNITs.
        uint16_t op, module;
    };
    uint64_t word;  // An entry is one word, so racing threads cannot tear it.
};

static uint64_t thunks[1 << CACHED_THUNK_BITS];

// The layout is private, so nothing is taken on trust.
static bool is_string(const struct string *text) {
    if (!text->length || text->length > MAX_PART) return false;
    bool is_there = text->bytes == text->short_text
                        ? text->length < sizeof text->short_text
                        : text->capacity >= text->length && is_readable(text->bytes) &&
                              is_readable(text->bytes + text->length);
    return is_there && strnlen(text->bytes, text->length + 1) == text->length;
}

COLD static union cached_thunk read_names(const struct function_hook *hook,
                                          const struct thunk *thunk) {
    if (!is_string(&thunk->instruction) || !is_string(&thunk->function))
        return (union cached_thunk){.op = hook->op.id};
    const char *instruction = thunk->instruction.bytes;
    char path[2 * (MAX_PART + 1)];
    int length = snprintf(path, sizeof path, "%s/%s", thunk->function.bytes, instruction);
    struct text stem = {instruction, strcspn(instruction, ".")};
    return (union cached_thunk){
        .op = op_called(OPERATOR_NAME, hook->engine, stem),
        .module = names_intern(&module_names, (struct text){path, (size_t)length}),
    };
}

// The address of a freed thunk is reused, but only by a later compile.
static uint64_t *entry_of(const struct thunk *thunk, uint32_t *tag) {
    uint64_t hash = fib_hash((uintptr_t)thunk ^ (uint64_t)thunk->function_id << 40);
    *tag = (hash >> 24 & TAG_MASK) | 1;
    return &thunks[hash >> (64 - CACHED_THUNK_BITS)];
}

INLINED bool xla_skip_thunk(const struct function_hook *hook, struct hooked_call *call) {
    uint32_t tag;
    uint64_t *entry = entry_of((const void *)call->arguments[hook->argument], &tag);
    union cached_thunk known = {.word = LOAD(*entry)};
    struct thread *thread = thread_if_recent();
    unsigned rarity = thread && known.tag == tag && !sampling_is_off() ? known.rarity : 0;
    if (rarity && !sampling_draw(thread, rarity)) {
        thread->last_switch += known.time * TIME_UNIT;  // This is no self time of its caller's.
        return true;
    }
    call->scratch[ITS_ENTRY] = (uintptr_t)entry;
    call->scratch[ITS_RARITY] = rarity;
    return false;
}

void xla_name_thunk(const struct function_hook *hook, const void *thunk, uint16_t *op,
                    uint16_t *module) {
    uint32_t tag;
    uint64_t *entry = entry_of(thunk, &tag);
    union cached_thunk known = {.word = LOAD(*entry)};
    if (UNLIKELY(known.tag != tag)) {
        known = read_names(hook, thunk);
        known.tag = tag;
        STORE(*entry, known.word);
    }
    *op = known.op;
    *module = known.module;
}

static void count_skipped(struct thread *thread, const struct call *like, uint64_t calls,
                          uint64_t time) {
    struct thread_buffer *buffer = thread_take_buffer(thread);
    if (!buffer) return;
    struct counter_row row = {
        .key = counter_key(COUNTER_CALLS, like->op, like->caller),
        .values = {[COLUMN_CALLS] = calls,
                   [COLUMN_SELF] = time,
                   [COLUMN_TOTAL] = time,
                   [COLUMN_ESTIMATED_CALLS] = calls,
                   [COLUMN_ESTIMATED_SELF] = time},
    };
    counter_table_merge_row(&buffer->counters, &row);
    row.key = counter_key(COUNTER_INSTANCE, like->op, like->module);
    counter_table_merge_row(&buffer->counters, &row);
    buffer->overhead.fixed += calls * SKIPPED_THUNK_COST;
    thread_return_buffer(thread, buffer);
}

void xla_end_thunk(struct thread *thread, const struct hooked_call *hooked, uint64_t now) {
    const struct call *call = call_innermost(thread);
    if (!call || LOAD(call->token) != hooked) return;
    uint64_t *entry = (uint64_t *)hooked->scratch[ITS_ENTRY],
             time = clock_between(call->start, now);
    union cached_thunk known = {.word = LOAD(*entry)};
    // One that has some self time already has run other thunks, or has queued a task.
    bool is_tiny = time < TINY_THUNK && !call->self;
    // One call that was interrupted must not stand for a hundred.
    if (is_tiny) known.time = (uint32_t)(time + TIME_UNIT / 2) / TIME_UNIT;
    uint64_t skipped = (UINT64_C(1) << hooked->scratch[ITS_RARITY]) - 1;
    if (skipped) count_skipped(thread, call, skipped, skipped * known.time * TIME_UNIT);
    if (is_tiny) sampling_charge_trace(call->op, NATIVE_CALL_COST, now, time);
    unsigned rarity = is_tiny ? quota_rarity(&trace_quotas[call->op], now) : 0;
    known.rarity = rarity < MOST_RARITY ? rarity : MOST_RARITY;
    if (known.op == call->op && known.module == call->module) STORE(*entry, known.word);
}
