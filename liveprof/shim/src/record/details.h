// Counts what was read of a detailed call: its inputs, its module and its arithmetic.
#pragma once

#include "record/threads.h"

static inline struct details *call_details(struct thread *thread, const struct call *call) {
    return &thread->tables->details[call - thread->tables->calls];
}

// The innermost backward node that is this call or encloses it, or NULL.
struct call *call_node(struct thread *thread, struct call *call);

void details_count(struct thread *thread, struct thread_buffer *buffer, struct call *call,
                   uint64_t now);
void details_count_arithmetic(struct thread *thread, const struct arithmetic *call,
                              uint64_t duration);
