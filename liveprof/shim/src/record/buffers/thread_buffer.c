#include "record/buffers/thread_buffer.h"

#include "base/clock.h"
#include "base/pages.h"

struct thread_buffer *thread_buffer_in(void *pages) {
    struct thread_buffer *buffer = pages;
    if (!buffer) return NULL;
    buffer->counters = (struct counter_table){.capacity = BUFFER_ROWS,
                                              .chain_bits = BUFFER_CHAIN_BITS,
                                              .chains = buffer->chains,
                                              .rows = buffer->rows};
    buffer->random_state = clock_fast();
    return buffer;
}

struct thread_buffer *thread_buffer_create(void) {
    return thread_buffer_in(pages_reserve(sizeof(struct thread_buffer)));
}

void thread_buffer_destroy(struct thread_buffer *buffer) {
    pages_release(buffer, sizeof *buffer);
}

void thread_buffer_empty(struct thread_buffer *buffer) {
    counter_table_empty(&buffer->counters);
    buffer->overhead = (struct overhead){0};
    buffer->logged_count = 0;
    buffer->tensors_made = buffer->hook_timings = buffer->hook_time = 0;
    buffer->shaped.candidates = buffer->shaped.next_pick = 0;
    buffer->unshaped.candidates = buffer->unshaped.next_pick = 0;
    for (size_t i = 0; buffer->has_call_samples && i < CALL_SAMPLES; i++)
        buffer->calls[i].candidates = 0;
    buffer->has_call_samples = false;
    RELEASE(buffer->copy_end, 0);
}

uint32_t thread_buffer_random(struct thread_buffer *buffer, uint32_t limit) {
    uint64_t bits = hash_pair(++buffer->random_state, 0) >> 32;
    return (uint32_t)(bits * limit >> 32);
}

static void count_module(struct counter_table *table, union timing_key key, uint64_t self,
                         uint64_t total) {
    uint64_t *values =
        counter_table_values(table, counter_key(COUNTER_INSTANCE, key.op, (uint16_t)key.detail));
    if (!values) return;
    values[COLUMN_SELF] += self;
    if (key.kind != ITS_MODULE) return;
    values[COLUMN_CALLS]++;
    values[COLUMN_TOTAL] += total;
}

static inline void count(struct counter_table *table, union timing_key key, uint64_t self,
                         uint64_t total) {
    if (key.kind >= IN_MODULE) {
        count_module(table, key, self, total);
        key.kind = TIMED;
        key.detail = 0;
    }
    unsigned bucket = latency_bucket(total);
    key.buckets = bucket / BUCKETS_PER_ROW;
    struct timings *timings = (struct timings *)counter_table_values(table, key.word);
    if (UNLIKELY(!timings)) return;
    timings->calls[bucket % BUCKETS_PER_ROW]++;
    timings->self += self;
    timings->total += total;
    timings->longest = total > timings->longest ? total : timings->longest;
}

NOT_INLINED void timings_count(struct counter_table *table, union timing_key key, uint64_t self,
                               uint64_t total) {
    count(table, key, self, total);
}

NOT_INLINED void thread_buffer_count_log(struct thread_buffer *buffer) {
    // If the process ends in the middle of this, what is salvaged must have each call just once.
    while (buffer->logged_count) {
        const struct logged_call *call = &buffer->log[buffer->logged_count - 1];
        RELEASE(buffer->logged_count, buffer->logged_count - 1);
        count(&buffer->counters, call->key, call->self, call->total);
    }
}

void thread_buffer_copy_log(const struct thread_buffer *buffer, struct counter_table *into) {
    for (uint32_t i = 0, end = LOAD(buffer->logged_count); i < end && i < LOGGED_CALLS; i++) {
        const struct logged_call *call = &buffer->log[i];
        union timing_key key = {.word = LOAD(call->key.word)};
        timings_count(into, key, LOAD(call->self), LOAD(call->total));
    }
}

void thread_buffer_count_call(struct thread_buffer *buffer, uint16_t op, uint16_t caller,
                              uint64_t self, uint64_t total) {
    union timing_key key = {.kind = TIMED, .op = op, .caller = caller};
    timings_count(&buffer->counters, key, self, total);
}

COLD void thread_buffer_count_nested(struct thread_buffer *buffer, uint16_t op, uint64_t time) {
    uint64_t *values = counter_table_values(&buffer->counters, counter_key(COUNTER_NESTED, op, 0));
    if (values) values[0] += time;
}

void thread_buffer_sample_call(struct thread_buffer *buffer, const struct call_sample *call) {
    struct call_sample *kept = &buffer->calls[call->op % CALL_SAMPLES];
    uint32_t candidates = kept->candidates + 1;
    if (thread_buffer_random(buffer, candidates) == 0) *kept = *call;
    kept->candidates = candidates;
    buffer->has_call_samples = true;
}

COLD static void pick_tensor(struct thread_buffer *buffer, struct tensor_reservoir *reservoir,
                             const struct tensor *freed) {
    uint32_t seen = reservoir->candidates;
    bool is_full = seen > TENSOR_SAMPLES;
    uint32_t index = is_full ? thread_buffer_random(buffer, TENSOR_SAMPLES) : seen - 1;
    reservoir->samples[index] = (struct tensor_sample){*freed, clock_fast()};
    // Skipping ahead gives a reservoir's odds without drawing a random number for every free.
    if (is_full)
        reservoir->next_pick = seen + 1 + thread_buffer_random(buffer, 2 * seen / TENSOR_SAMPLES);
}

void thread_buffer_sample_tensor(struct thread_buffer *buffer, const struct tensor *freed) {
    struct tensor_reservoir *reservoir =
        shape_is_known(freed->shape) ? &buffer->shaped : &buffer->unshaped;
    if (UNLIKELY(++reservoir->candidates >= reservoir->next_pick))
        pick_tensor(buffer, reservoir, freed);
}
