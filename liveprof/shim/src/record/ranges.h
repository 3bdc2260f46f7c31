// Ranges are the calls that a program opens and closes by itself: labels, and those of NVTX.
//
// They need not nest. One may end on another thread, or run in the background. And the asyncio
// tasks or greenlets of one thread each have their own. So a range knows its *task*, and is
// *suspended*, which takes it off the stack, while another task runs. `python/tasks.h` tells which.
#pragma once

#include "record/calls.h"

#define MAX_RUNNING_TASKS 16

// A task runs inside others, such as the one that has started its event loop. Innermost first.
struct running_tasks {
    uint32_t count;
    const void *tasks[MAX_RUNNING_TASKS];
};

// While NVTX's ranges are not wanted, none begins.
void ranges_set_nvtx(bool is_wanted);
bool ranges_want_nvtx(void);
uint16_t nvtx_range_named(const char *name);

// `task` is NULL for a range that is never suspended. Returns NULL if the stack has no room for it.
// Ranges leave the last part of the stack to ops.
struct call *range_begin(struct thread *thread, const void *token, uint16_t op, const void *task);
// For work that goes on in the background: it has a duration, but takes none of a thread's time.
void range_begin_background(const void *token, uint16_t op);
// Ends a call or a range whose token is unique in the process, wherever it is.
void range_end(struct thread *thread, const void *token, uint64_t now);

// NVTX's ranges are pushed and popped. Those of one task that have the same token form a stack.
void range_push(struct thread *thread, const void *token, uint16_t op, const void *task);
void range_pop(struct thread *thread, const void *token);

// Suspends the ranges of all other tasks, and resumes those of these.
void ranges_switch_tasks(struct thread *thread, const struct running_tasks *running);

void ranges_forget_background(void);
