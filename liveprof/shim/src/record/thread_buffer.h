// A thread buffer holds what one thread has counted and sampled since the last tick.
#pragma once

#include "record/counter_table.h"
#include "record/tensor.h"

#define MAX_INPUTS 6
#define CALL_SAMPLES 64
#define TENSOR_SAMPLES 6

struct inputs {
    unsigned count;
    struct shape shapes[MAX_INPUTS];
};

struct call_sample {
    // How many calls competed for this sample. It is 0 while the sample is empty.
    uint32_t candidates;
    uint16_t op;
    uint16_t module;
    uint64_t duration;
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
    uint64_t cost;
    uint64_t full_cost;  // What the cost would have been without sampling.
    uint64_t calls;      // PyTorch's calls, scaled up by their sampling weight.
    uint32_t timings;    // How often a hook has timed itself. `timed` is the sum, in nanoseconds.
    uint32_t timed;
};

struct thread_buffer {
    struct overhead overhead;
    struct counter_table counters;
    uint64_t random_state;
    // Tensors with a shape have their own reservoir, so that the many without one leave them room.
    struct tensor_reservoir shaped, unshaped;
    bool has_call_samples;
    // Indexed by op, so that a rare op is sampled as well as a frequent one.
    struct call_sample calls[CALL_SAMPLES];
};

struct thread_buffer *thread_buffer_create(void);
void thread_buffer_destroy(struct thread_buffer *buffer);
void thread_buffer_empty(struct thread_buffer *buffer);

// `self` has already been multiplied by its sampling weight, and `total` has not.
void thread_buffer_count_call(struct thread_buffer *buffer, uint16_t op, uint16_t caller,
                              uint64_t self, uint64_t total, uint32_t weight);
void thread_buffer_count_nested(struct thread_buffer *buffer, uint16_t op, uint64_t time);
void thread_buffer_sample_call(struct thread_buffer *buffer, const struct call_sample *call);
void thread_buffer_sample_tensor(struct thread_buffer *buffer, const struct tensor *freed);

// Returns a random number below `limit`. libc's generator is not used, because its sequence belongs
// to the target.
uint32_t thread_buffer_random(struct thread_buffer *buffer, uint32_t limit);

static inline uint32_t reservoir_size(const struct tensor_reservoir *reservoir) {
    return reservoir->candidates < TENSOR_SAMPLES ? reservoir->candidates : TENSOR_SAMPLES;
}
