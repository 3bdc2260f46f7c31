// The state that hooks keep for each thread of the target, and how it passes to the collector.
//
// A hook takes its thread's bank out of its place, writes, and puts it back. The collector swaps
// in an empty bank, which it can only do while the place is occupied. Neither waits for the other.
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
    bool has_no_buffer;  // Between epochs. Only the collector uses this.
    bool is_ours;        // The shim's own work is not the target's.
    uint32_t tid;
    uint32_t epoch;  // In which `calls` were made.
    uint32_t depth;
    uint64_t last_tensor_id;
    uint64_t last_switch;  // When the innermost call last changed.
    uint32_t self_weight;  // Of the time since then.
    uint32_t random_state;
    uint32_t frame_count;
    uint32_t dropped_ranges;  // Pushed when there was no room, and not yet popped.
    uint32_t leader;          // Of its OpenMP team. The collector reads this, and `role`.
    uint16_t role;            // Among the names of ops.
    bool is_in_region;
    uint8_t last_gpu;        // CUDA's number for the one that it last allocated on.
    uint64_t beam_size;      // Zero outside a search for tokens.
    uint64_t search_inputs;  // Until its first step.
    uint64_t next_samples;
    uint32_t samples_left;
    struct call calls[MAX_DEPTH];
    struct hooked_frame frames[MAX_DEPTH];
    uint16_t op_cache[1 << OP_CACHE_BITS];
    struct cached_line line_cache[1 << LINE_CACHE_BITS];
    struct inputs inputs[MAX_DEPTH];  // Of the detailed ones among `calls`.
};

bool threads_init(void);

// In a forked child, where the threads that held the other states do not exist.
void threads_forget_after_fork(void);

// Hooks count while the epoch is not zero. Each stretch of counting has a new one.
uint32_t threads_epoch(void);
void threads_start(uint32_t epoch);
// Ends the epoch, and takes all banks away. Returns true once no hook holds a bank or is visiting,
// after which none can, and false if one is still doing so after `timeout`.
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

// For a hook that uses the epoch's tables, but holds no bank. If this is true, it must leave again.
bool threads_pin_epoch(void);
void threads_unpin_epoch(void);

// The calling thread's state. NULL while nothing counts, or with no room for another thread.
struct thread *thread_current(void);
void thread_mark_ours(void);

// NULL if counting has stopped, or a signal handler entered a hook within a hook.
struct thread_buffer *thread_take_buffer(struct thread *thread);
void thread_return_buffer(struct thread *thread, struct thread_buffer *buffer);

// Takes the bank, adds to one counter and to our cost, and returns it.
void thread_count(struct thread *thread, uint64_t key, unsigned column, uint64_t amount,
                  uint32_t cost);

// States are never freed; one whose thread has ended goes to the next new thread.
uint32_t threads_count(void);
// May be NULL.
struct thread *threads_get(uint32_t index);

// Hands each thread's bank to `drain`, then empties it. A thread that stays inside a hook for
// longer than `timeout` keeps its bank until next time.
void threads_collect(void (*drain)(struct thread_buffer *), uint64_t timeout);

// Returns once each hook that was running has ended, or after `timeout`.
void threads_await_hooks(uint64_t timeout);
