// The state that hooks keep for each thread of the target, and how it passes to the collector.
//
// A hook takes its thread buffer by setting `thread->buffer` to NULL, writes to it, and puts it
// back. The collector swaps in an empty buffer, which it can only do while that pointer is not
// NULL. A hook never waits for the collector.
#pragma once

#include "record/counter_file.h"

#define OP_CACHE_BITS 8
#define LINE_CACHE_BITS 11
#define MAX_OPEN_NODES 255
#define MAX_OPEN_SPANS 32
#define RECENT_PROBES 64
#define MAX_SUSPENDED 4096

// How a call's time goes to its module.
enum attribution { IS_NOT_ATTRIBUTED, IS_SAMPLED, IS_IN_ITS_MODULE, IS_ITS_MODULE };

// `call_trees.h` explains the last two. Every other call is plain, and always timed.
enum call_role { PLAIN_CALL, ROOT_CALL, NESTED_CALL };

// A call in progress. Other threads read `token`, `op`, `start` and `self`.
struct call {
    _Alignas(64) const void *token;  // Names the call at its end; NULL once another has ended it.
    uint64_t start;
    uint64_t self;
    uint16_t op;
    uint16_t caller;
    uint16_t owner;  // The op that its allocations are charged to.
    uint16_t module;
    const void *task;  // Of a range: see `ranges.h`.
    uint32_t signature;
    uint16_t detail_quota;  // The quota that pays for its details.
    uint8_t role;
    uint8_t attribution;
    uint8_t rarity;      // Its details stand for those of 2 to this power of calls.
    uint8_t first_node;  // Of a root: where its part of the thread's `nodes` begins.
    uint8_t cost;        // Of its hooks, in tens of the units of `budget.h`.
    bool is_operator;
    bool is_traced;
    bool is_detailed;
    bool is_wrapped;       // Its token is the frame of a trampoline.
    bool awaits_dispatch;  // Of a wrapped root: the engine has not announced this very call yet.
    bool is_too_large;     // Of a root: its nested calls do not fit into a call tree.
    bool is_node;          // It evaluates one node of a backward pass.
    bool is_optimizer;     // It is the label of an optimizer's step.
    bool has_arithmetic;   // Of a root, as is the next: whether it has called a matmul or the like.
    bool is_arithmetic_drawn;
};
_Static_assert(sizeof(struct call) == 64, "a call is one cache line");

// A matmul or the like whose shapes are being read: see `engines/torch/arithmetic.h`.
struct arithmetic {
    uint64_t start;
    uint16_t op, module;
    bool is_backward;
    struct details details;
};

// A call of a GPU's API that launches work: see `gpu/launches.h`.
struct open_launch {
    uint32_t correlation;
    uint16_t op, caller;
    uint64_t start;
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
    bool is_users;
    bool is_compiler;
};

// See `engines/ggml/`.
struct ggml_state {
    uint32_t tid;  // The state may have passed to a new thread since.
    uint64_t first_seen, lap_start;
    uint64_t cpu_time;    // When that was last read. The next two are the times since then.
    uint64_t short_laps;  // Of all kinds.
    uint64_t counted;
    uint16_t block;  // The module that nodes with no name count for.
    bool is_in_node, is_in_team, leads, is_whisper;
    bool has_launched;  // It has given a graph to a GPU, since its last batch.
};

// The large parts of a thread's state. Their pages are given back between epochs, even under a
// running hook, so any of this may turn to zeros at any time. The counts are in `struct thread`.
struct thread_tables {
    uint16_t op_cache[1 << OP_CACHE_BITS];
    uint64_t spans[MAX_OPEN_SPANS];        // Entries as in a status, oldest first.
    uint64_t probe_starts[RECENT_PROBES];  // When each was last called, by its hook's low bits.
    struct call calls[MAX_DEPTH];
    struct hooked_frame frames[MAX_DEPTH];
    struct tree_node nodes[MAX_OPEN_NODES];  // Of the traced roots in progress.
    struct cached_line line_cache[1 << LINE_CACHE_BITS];
    struct details details[MAX_DEPTH];  // Of each detailed call in `calls`.
    struct arithmetic arithmetic;
    struct open_launch launch;
    struct ggml_state ggml;
    uint64_t checked_for_compile;  // When that last was: see `engines/torch/tracing.h`.
    struct call suspended[MAX_SUSPENDED];
};

// The first cache line has all that the hooks of an untraced call use.
struct thread {
    _Alignas(64) const void *owner;  // Its thread's control block, or NULL while the state is free.
    struct thread_buffer *buffer;
    struct thread_tables *tables;
    struct status *status;
    uint64_t last_switch;  // When the innermost call last changed.
    uint32_t epoch;        // The epoch in which the calls in progress began.
    uint32_t depth;
    uint32_t random_state;
    uint32_t frame_count;
    uint16_t suspended_count;
    uint8_t node_count;
    bool is_ours;           // Its work is not the target's. Hooks ask thread_is_ignored().
    bool is_before_node;    // The next thing that it does is to evaluate a backward node.
    bool is_skipping_call;  // It is announcing a call that a wrapper is about to count.

    bool has_no_buffer;  // This is true between epochs. Only the collector uses it.
    bool is_in_region;
    uint32_t tid;
    uint64_t last_tensor_id;
    uint64_t context_version;     // Python changes this at each switch of tasks.
    const void *arithmetic_call;  // The token of the call in `tables->arithmetic`, if any.
    const void *announced_from;   // The place of the call that the gate has just judged.
    uint64_t step_start;          // It is 0 until the thread has ended its first step.
    uint32_t arithmetic_turn;
    uint32_t open_spans;
    uint32_t dropped_ranges;  // Ranges that were pushed with no room, and are not yet popped.
    uint32_t leader;          // The tid of its OpenMP team's leader. The collector reads this.
    uint16_t role;            // An id in `op_names`. The collector reads this.
    uint16_t unnamed_entry;   // The entry to PyTorch that it has just passed, plus 1, if unnamed.
    uint16_t drawn_quota;     // These two are for the call whose details it has just asked for.
    uint8_t drawn_rarity;
    uint8_t last_gpu;        // The ordinal of the GPU that it last allocated on.
    uint64_t beam_size;      // Zero outside a search for tokens.
    uint64_t search_inputs;  // The search's number of inputs, until its first step.
    bool (*ignored_while)(struct thread *);
};

bool threads_init(void);

// Call this in a forked child, where the threads that held the other states do not exist.
void threads_forget_after_fork(void);

// Hooks count while the epoch is not zero. Each stretch of counting has a new one.
uint32_t threads_epoch(void);
void threads_start(uint32_t epoch);
// Ends the epoch, and gives back the threads' memory. Returns true once no hook holds a buffer or
// has pinned the epoch, after which none can. Returns false if one still does after `timeout`.
bool threads_stop(uint64_t timeout);

// A forked child keeps its hooks but counts nothing, until it turns out to do work. `callback` then
// starts the counting. It runs on the target's thread, and is NULL in any other process.
void threads_on_uncounted_work(void (*callback)(void));

// A hook asks this at the start of an op or a span.
bool threads_are_counting(void);

// Keeps the epoch's tables mapped, for a hook that uses them but holds no thread buffer. If this
// returns true, the hook must unpin the epoch afterwards.
bool threads_pin_epoch(void);
void threads_unpin_epoch(void);

// The calling thread's state. NULL while nothing counts, or with no room for another thread.
struct thread *thread_current(void);
// The same for the start of an op or a span, and also NULL on a thread of our own.
struct thread *thread_at_work(void);
// The quick part of thread_current(), which calls nothing. NULL only means to ask that instead.
struct thread *thread_if_recent(void);
// One thread of ours at a time may call into an engine. It says so at its start and at its end.
void thread_set_ours(bool is_ours);

// Treats a thread of the target's as ours, until one of its hooks finds the condition false.
void thread_ignore_while(struct thread *thread, bool (*condition)(struct thread *));
bool thread_is_ignored(struct thread *thread);

static inline uint32_t thread_random(struct thread *thread) {
    return thread->random_state = thread->random_state * 1664525 + 1013904223;
}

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
