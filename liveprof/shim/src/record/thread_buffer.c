#include "record/thread_buffer.h"

#include "base/clock.h"
#include "base/pages.h"

#define BUFFER_ROWS 16384
#define BUFFER_CHAIN_BITS 10
#define OCTAVE_BITS 4  // 16 latency buckets for each power of 2, as in `protocol/latency.py`.

struct thread_buffer *thread_buffer_create(void) {
    struct thread_buffer *buffer = pages_reserve(sizeof *buffer);
    if (!buffer || !counter_table_init(&buffer->counters, BUFFER_ROWS, BUFFER_CHAIN_BITS)) {
        thread_buffer_destroy(buffer);
        return NULL;
    }
    buffer->random_state = clock_fast();
    return buffer;
}

void thread_buffer_destroy(struct thread_buffer *buffer) {
    if (buffer) counter_table_destroy(&buffer->counters);
    pages_release(buffer, sizeof *buffer);
}

void thread_buffer_empty(struct thread_buffer *buffer) {
    counter_table_empty(&buffer->counters);
    buffer->overhead = (struct overhead){0};
    buffer->shaped.candidates = buffer->shaped.next_pick = 0;
    buffer->unshaped.candidates = buffer->unshaped.next_pick = 0;
    for (size_t i = 0; buffer->has_call_samples && i < CALL_SAMPLES; i++)
        buffer->calls[i].candidates = 0;
    buffer->has_call_samples = false;
}

uint32_t thread_buffer_random(struct thread_buffer *buffer, uint32_t limit) {
    uint64_t bits = hash_pair(++buffer->random_state, 0) >> 32;
    return (uint32_t)(bits * limit >> 32);
}

static unsigned latency_bucket(uint64_t duration) {
    if (duration < 1u << OCTAVE_BITS) return (unsigned)duration;
    unsigned shift = 63 - (unsigned)__builtin_clzll(duration) - OCTAVE_BITS;
    return (shift << OCTAVE_BITS) + (unsigned)(duration >> shift);
}

void thread_buffer_count_call(struct thread_buffer *buffer, uint16_t op, uint16_t caller,
                              uint64_t self, uint64_t total, uint32_t weight) {
    uint64_t *calls =
        counter_table_values(&buffer->counters, counter_key(COUNTER_CALLS, op, caller));
    if (UNLIKELY(!calls)) return;
    calls[COLUMN_CALLS] += weight;
    calls[COLUMN_SELF] += self;
    calls[COLUMN_TOTAL] += total * weight;
    if (total > calls[COLUMN_LONGEST]) calls[COLUMN_LONGEST] = total;

    unsigned bucket = latency_bucket(total);
    uint64_t key = counter_key(COUNTER_LATENCY, op, (uint16_t)(bucket / COUNTER_COLUMNS));
    uint64_t *buckets = counter_table_values(&buffer->counters, key);
    if (LIKELY(buckets)) buckets[bucket % COUNTER_COLUMNS] += weight;
}

void thread_buffer_count_nested(struct thread_buffer *buffer, uint16_t op, uint64_t time) {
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
