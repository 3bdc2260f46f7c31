// Remembers where each launch came from, until its kernels are reported.
#pragma once

#include "record/buffers/thread_buffer.h"

// Call this each time that tracing begins, before the functions below.
bool launches_reset(void);

// Call these on the thread that calls the GPU's API. One call may launch any number of kernels.
// A graph's launch, and any launch outside an operator, counts as a call of `function`.
void launch_begin(uint32_t correlation, const char *function, bool is_of_graph);
void launch_end(uint32_t correlation);

// Gives a kernel's `time` to the ops and the line that launched it, and the `busy_time` that it
// has added to its phase. Returns the innermost op.
uint16_t launch_account(struct thread_buffer *buffer, uint32_t correlation, uint64_t time,
                        uint64_t busy_time);
