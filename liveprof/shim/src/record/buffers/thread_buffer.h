// A thread buffer holds what one thread has counted and sampled since the last tick.
#pragma once

#include "record/buffers/counter_table.h"
#include "record/buffers/tensor.h"

#define MAX_INPUTS 6
#define MAX_OUTPUTS 2
#define CALL_SAMPLES 64
#define TENSOR_SAMPLES 6
#define LOGGED_CALLS 2048
#define ROWS_A_CALL 2  // At most: its timings, and its module.
#define BUFFER_ROWS 16384
#define BUFFER_CHAIN_BITS 11
#define OCTAVE_BITS 4  // 16 latency buckets for each power of 2, as in `protocol/latency.py`.
#define SIGNATURE_BITS 23

struct inputs {
    unsigned count;
    struct shape shapes[MAX_INPUTS];
};

// What has been read of a detailed call.
struct details {
    struct inputs inputs;
    unsigned output_count;
    struct shape outputs[MAX_OUTPUTS];
    uint64_t first_storage;  // That of its first input, which a view or an op in place returns.
    bool has_new_output;
};

struct call_sample {
    // How many calls competed for this sample. It is 0 while the sample is empty.
    uint32_t candidates;
    uint16_t op;
    uint16_t module;
    uint64_t duration;
    uint64_t ended_at;  // By clock_fast().
    uint32_t tid;
    struct inputs inputs;
};

struct tensor_sample {
    struct tensor tensor;
    uint64_t freed_at;
};

// A reservoir sample: a roughly uniform choice from a stream of unknown length.
struct tensor_reservoir {
    uint32_t candidates;
    uint32_t next_pick;
    struct tensor_sample samples[TENSOR_SAMPLES];
};

// What the hooks have cost, in the units of `budget.h`.
struct overhead {
    uint64_t fixed;  // No sampling can lower this part.
    uint64_t traces;
    uint64_t details;
    uint64_t tensors;
    uint64_t arithmetic;
};

// Calls are counted in rows whose key is a `union timing_key`, and whose values are `struct
// timings`.
enum timing_kind {
    TIMED = 1,
    UNTRACED,   // Its self time includes that of the calls inside it, which were not seen.
    ESTIMATED,  // It was counted, but its times are those of an earlier call.
    IN_MODULE,  // These two are only in the log. They count as TIMED, and also for their module.
    ITS_MODULE,
};

union timing_key {
    struct {
        uint64_t detail : SIGNATURE_BITS;  // A signature, as in `call_trees.h`, or a module.
        uint64_t buckets : 8;              // The row's first latency bucket, over BUCKETS_PER_ROW.
        uint64_t caller : 15;
        uint64_t op : 15;
        uint64_t kind : 3;  // This is 0 in the keys of all other rows.
    };
    uint64_t word;
};

struct timings {
    uint32_t calls[BUCKETS_PER_ROW];
    uint64_t self, total, longest;
};

// A hook only appends its call to a log. Finding its row would miss the caches twice, which costs
// more than all the rest. The rows of a whole log are found at once, and their misses overlap.
struct logged_call {
    union timing_key key;
    uint32_t self, total;
};

struct thread_buffer {
    uint32_t logged_count;
    struct overhead overhead;
    struct counter_table counters;
    uint64_t tensors_made;  // This includes those that were skipped, as far as the sample tells.
    uint32_t hook_timings;  // How often a hook has timed itself.
    uint32_t hook_time;     // The sum of those times, in nanoseconds.
    uint64_t random_state;
    bool has_call_samples;
    uint32_t copy_end;  // Where its rows end in the tick copy, or 0.
    // Tensors with a shape have their own reservoir, so that the many without one leave them room.
    struct tensor_reservoir shaped, unshaped;
    // Indexed by op, so that a rare op is sampled as well as a frequent one.
    struct call_sample calls[CALL_SAMPLES];
    struct logged_call log[LOGGED_CALLS];
    // The table's memory is here, so that another process can find the rows without its pointers.
    uint32_t chains[1 << BUFFER_CHAIN_BITS];
    _Alignas(64) struct counter_row rows[BUFFER_ROWS];
};

// Makes a buffer of zeroed memory, or returns NULL if `pages` is NULL.
struct thread_buffer *thread_buffer_in(void *pages);
// Makes one in private memory.
struct thread_buffer *thread_buffer_create(void);
void thread_buffer_destroy(struct thread_buffer *buffer);
void thread_buffer_empty(struct thread_buffer *buffer);

static inline unsigned latency_bucket(uint64_t duration) {
    unsigned shift = 63 - (unsigned)__builtin_clzll(duration | 1u << OCTAVE_BITS) - OCTAVE_BITS;
    return (shift << OCTAVE_BITS) + (unsigned)(duration >> shift);
}

// Adds one call to its rows.
void timings_count(struct counter_table *table, union timing_key key, uint64_t self,
                   uint64_t total);
// Moves the calls in the log to their rows.
void thread_buffer_count_log(struct thread_buffer *buffer);
// Adds them to another table instead. The buffer may be another process's.
void thread_buffer_copy_log(const struct thread_buffer *buffer, struct counter_table *into);

static inline void thread_buffer_log_call(struct thread_buffer *buffer, union timing_key key,
                                          uint64_t self, uint64_t total) {
    if (UNLIKELY((self | total) > UINT32_MAX))
        return timings_count(&buffer->counters, key, self, total);
    uint32_t count = buffer->logged_count;
    buffer->log[count] = (struct logged_call){key, (uint32_t)self, (uint32_t)total};
    RELEASE(buffer->logged_count, count + 1);  // The process may end at any instruction.
    if (UNLIKELY(count + 1 == LOGGED_CALLS)) thread_buffer_count_log(buffer);
}

void thread_buffer_count_call(struct thread_buffer *buffer, uint16_t op, uint16_t caller,
                              uint64_t self, uint64_t total);
void thread_buffer_count_nested(struct thread_buffer *buffer, uint16_t op, uint64_t time);
void thread_buffer_sample_call(struct thread_buffer *buffer, const struct call_sample *call);
void thread_buffer_sample_tensor(struct thread_buffer *buffer, const struct tensor *freed);

// Returns a random number below `limit`. libc's generator is not used, because its sequence belongs
// to the target.
uint32_t thread_buffer_random(struct thread_buffer *buffer, uint32_t limit);

static inline uint32_t reservoir_size(const struct tensor_reservoir *reservoir) {
    return reservoir->candidates < TENSOR_SAMPLES ? reservoir->candidates : TENSOR_SAMPLES;
}
