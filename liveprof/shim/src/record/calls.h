// Times calls, for any engine. A token is an address that is unique while the call lasts.
#pragma once

#include "record/ops.h"

// Returns NULL if calls are nested too deeply.
struct call *call_begin(struct thread *thread, const void *token, struct op op);
// Gives a new call the current sampling weight. This is for the kinds of call that are only hooked
// during the windows of `sampling.h`.
static inline void call_use_sampling_weight(const struct thread *thread, struct call *call) {
    STORE(call->weight, (uint8_t)thread->self_weight);
}

// For work that goes on in the background: it has a duration, but takes none of a thread's time.
void call_begin_background(const void *token, struct op op, uint32_t weight);
// Calls may end out of order, and on another thread.
void call_end(struct thread *thread, const void *token, uint64_t now);

// Ends a call whose token only this thread knows. If several calls have it, the innermost ends.
bool call_end_here(struct thread *thread, const void *token, uint64_t now);
// Forgets a call whose end was missed, and counts it as dropped.
void call_abandon(struct thread *thread, const void *token);

// Returns NULL if the thread is in no call.
struct call *call_innermost(struct thread *thread);

void calls_forget_background(void);
