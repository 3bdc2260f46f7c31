// Tells the asyncio tasks and the greenlets of one thread apart, for `record/ranges.h`.
//
// A task is known by the frame of its outermost coroutine, and a greenlet or a plain thread by its
// outermost frame. Like lines, these are read from the thread's own frames, without the GIL.
#pragma once

#include "record/ranges.h"

// The innermost task that the calling thread is running, or NULL outside Python.
const void *task_current(struct thread *thread);

void tasks_notice_switch(struct thread *thread);

// Brings the thread's stack up to date with the task that it runs. Call this before a call begins,
// and before a range ends.
static inline void tasks_follow(struct thread *thread) {
    const struct call *innermost = call_innermost(thread);
    if (UNLIKELY(thread->suspended_count || (innermost && innermost->task)))
        tasks_notice_switch(thread);
}

// Pushes or pops an NVTX range in the running task.
void task_push_range(const void *token, uint16_t op);
void task_pop_range(const void *token);
