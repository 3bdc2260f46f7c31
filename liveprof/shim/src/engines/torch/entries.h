// Entries are the calls by which work enters PyTorch: each op that its Python bindings call, and
// each backward node that its engine evaluates. Their slots lead to a trampoline, which counts and
// times them as roots for a fraction of what a RecordFunction costs.
//
// An entry's first call passes by and is left to the callbacks, which tell its name.
#pragma once

#include "arch/hooked_call.h"
#include "record/ops.h"
#include "wire/plan.h"

// Entries that this build lacks are skipped. Takes the dynamic loader's lock.
void entries_find(const struct callback_plan *plan, void *library);
// The caller holds the fork lock. The gate must be open for as long as they are on.
void entries_set(bool is_wanted);
// Whether turning them on again would make some of them quicker.
bool entries_have_new_names(void);

// Whether this code address is in the loop that evaluates nodes, and that entry has been found.
bool entries_follow_node_from(const void *address);

// The callbacks call these as an op or a node starts.
void entries_name_op(struct thread *thread, const char *name, struct op op, size_t arguments);
void entries_name_node(struct thread *thread, const char *name);

// The trampoline's callbacks, as in `engines/hooked_calls.h`.
bool entry_enter(struct hooked_call *call);
void entry_leave(struct hooked_call *call);
int entry_unwind(int version, int actions, uint64_t kind, const void *exception,
                 const uintptr_t *context);
