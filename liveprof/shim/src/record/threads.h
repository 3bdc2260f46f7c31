// The state that hooks keep for each thread of the target, and how it passes to the collector.
//
// A hook takes its thread buffer by setting `thread->buffer` to NULL, writes to it, and puts it
// back. The collector swaps in an empty buffer, which it can only do while that pointer is not
// NULL. A hook never waits for the collector.
#pragma once

#include "record/thread_buffer.h"

#define MAX_THREADS 2048
#define MAX_DEPTH 128
#define OP_CACHE_BITS 8
#define LINE_CACHE_BITS 9

// How a call's time goes to its module.
enum attribution { IS_NOT_ATTRIBUTED, IS_SAMPLED, IS_IN_ITS_MODULE, IS_ITS_MODULE };

// A call in progress. Other threads read `token`, `op`, `start`, `self`, `weight` and
// `is_operator`.
struct call {
    const void *token;  // Names the call at its end; NULL once another thread has ended it.
    uint64_t start;
    uint64_t self;
    uint16_t op;
    uint16_t caller;
    uint16_t owner;  // The op that its allocations are charged to.
    uint16_t module;
    bool is_operator;
    bool is_detailed;
    uint8_t attribution;
    uint8_t weight;  // How many calls it stands for.
    bool is_of_torch;
};

struct hooked_call;

// A call that the trampoline has wrapped.
struct hooked_frame {
    const struct hooked_call *call;
    uint16_t hook;
    bool is_timed;
};

struct cached_line {
    uint64_t fingerprint;
    uint16_t line;
    bool is_skipped;
    bool is_module_method;
};

struct thread {
    struct thread_buffer *buffer;
    const void *owner;   // Its thread's control block, or NULL while the state is free.
    bool has_no_buffer;  // This is true between epochs. Only the collector uses it.
    bool is_ours;        // The shim's own work is not the target's.
    uint32_t tid;
    uint32_t epoch;  // The epoch in which `calls` began.
    uint32_t depth;
    uint64_t last_tensor_id;
    uint64_t last_switch;  // When the innermost call last changed.
    uint32_t self_weight;  // The sampling weight of the time since then.
    uint32_t random_state;
    uint32_t frame_count;
    uint32_t dropped_ranges;  // Ranges that were pushed with no room, and are not yet popped.
    uint32_t leader;          // The tid of its OpenMP team's leader. The collector reads this.
    uint16_t role;            // An id in `op_names`. The collector reads this.
    bool is_in_region;
    uint8_t last_gpu;        // The ordinal of the GPU that it last allocated on.
    uint64_t beam_size;      // Zero outside a search for tokens.
    uint64_t search_inputs;  // The search's number of inputs, until its first step.
    uint64_t next_samples;
    uint32_t samples_left;
    struct call calls[MAX_DEPTH];
    struct hooked_frame frames[MAX_DEPTH];
    uint16_t op_cache[1 << OP_CACHE_BITS];
    struct cached_line line_cache[1 << LINE_CACHE_BITS];
    struct inputs inputs[MAX_DEPTH];  // The inputs of each detailed call in `calls`.
};

bool threads_init(void);

// Call this in a forked child, where the threads that held the other states do not exist.
void threads_forget_after_fork(void);

// Hooks count while the epoch is not zero. Each stretch of counting has a new one.
uint32_t threads_epoch(void);
void threads_start(uint32_t epoch);
// Ends the epoch, and takes all thread buffers away. Returns true once no hook holds a buffer or
// has pinned the epoch, after which none can. Returns false if one still does after `timeout`.
bool threads_stop(uint64_t timeout);

// A forked child under `liveprof run` keeps its hooks but counts nothing, until it turns out to do
// work. `callback` tells it so. It runs on the target's thread, and is NULL in any other process.
void threads_on_uncounted_work(void (*callback)(void));
void threads_note_uncounted_work(void);

// A hook asks this at the start of an op or a span.
static inline bool threads_are_counting(void) {
    if (LIKELY(threads_epoch())) return true;
    threads_note_uncounted_work();
    return false;
}

// Keeps the epoch's tables mapped, for a hook that uses them but holds no thread buffer. If this
// returns true, the hook must unpin the epoch afterwards.
bool threads_pin_epoch(void);
void threads_unpin_epoch(void);

// The calling thread's state. NULL while nothing counts, or with no room for another thread.
struct thread *thread_current(void);
void thread_mark_ours(void);

// Returns NULL if counting has stopped, or if a signal handler entered a hook within a hook.
struct thread_buffer *thread_take_buffer(struct thread *thread);
void thread_return_buffer(struct thread *thread, struct thread_buffer *buffer);

// Takes the buffer, adds to one counter and to our overhead, and puts the buffer back.
void thread_count(struct thread *thread, uint64_t key, unsigned column, uint64_t amount,
                  uint32_t cost);

// States are never freed; one whose thread has ended goes to the next new thread.
uint32_t threads_count(void);
// May be NULL.
struct thread *threads_get(uint32_t index);

// Hands each thread's buffer to `drain`, then empties it. A thread that stays inside a hook for
// longer than `timeout` keeps its buffer until the next call.
void threads_collect(void (*drain)(struct thread_buffer *), uint64_t timeout);

// Returns once each hook that was running has ended, or after `timeout`.
void threads_await_hooks(uint64_t timeout);
