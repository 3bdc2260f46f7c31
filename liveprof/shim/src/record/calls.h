// Times the calls on a thread's stack, for any engine. A token is an address that is unique while
// the call lasts.
#pragma once

#include "record/budget.h"
#include "record/ops.h"

// Returns NULL if calls are nested too deeply. `cost` is what its hooks cost.
struct call *call_begin(struct thread *thread, const void *token, struct op op, enum cost cost);
// Makes a call that has just begun a root, and draws whether it is traced. See `call_trees.h`.
void call_make_root(struct thread *thread, struct call *call);
// Draws whether the details of a call that has just begun are read, at the cost of this quota.
bool call_draw_details(struct thread *thread, struct call *call, uint16_t quota);
// Gives the innermost call another op.
void call_rename(struct thread *thread, uint16_t op);

// The root that a call is or lies in. Returns NULL for a plain call.
struct call *call_root(struct thread *thread, struct call *call);

// Ends a call on this thread's stack, in any order. If several have the token, the innermost ends.
// Returns false if none has it.
bool call_end(struct thread *thread, const void *token, uint64_t now);
// Does that for the commonest kind of call, an outermost root that is not traced, in a few straight
// lines of code. Returns false for any other, and leaves it to call_end().
bool call_end_quickly(struct thread *thread, const void *token, uint64_t now);
// Forgets a call whose end was missed, and counts it as dropped.
void call_abandon(struct thread *thread, const void *token);

// These are for `ranges.c`, which moves calls off the stack and back.
bool call_push(struct thread *thread, struct call *call);
void call_remove(struct thread *thread, uint32_t index);
void call_count_off_stack(struct thread *thread, const struct call *call, uint64_t now);
// Gives the time since the last switch to the innermost call.
void call_account_self_time(struct thread *thread, uint64_t now);

// Other threads may be reading the fields before `caller`, or ending the call.
static inline void call_move(struct call *to, struct call *from) {
    STORE(to->start, from->start);
    STORE(to->self, from->self);
    STORE(to->op, from->op);
    __builtin_memcpy(&to->caller, &from->caller, sizeof *to - offsetof(struct call, caller));
    RELEASE(to->token, EXCHANGE(from->token, NULL));
}

// Pops the calls that other threads have ended, and returns the innermost that is left.
struct call *call_skip_ended(struct thread *thread);

// Returns NULL if the thread is in no call.
static inline struct call *call_innermost(struct thread *thread) {
    uint32_t depth = thread->depth;
    if (!depth) return NULL;
    struct call *call = &thread->tables->calls[depth - 1];
    return LIKELY(LOAD(call->token)) ? call : call_skip_ended(thread);
}
