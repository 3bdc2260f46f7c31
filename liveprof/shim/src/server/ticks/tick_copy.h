// Keeps a copy of the latest tick's counts in the counter file.
//
// A tick empties the thread buffers some time before a viewer has it. If the process ends between
// the two, the viewer salvages this copy. The process may end at any instruction, so each count is
// always in just one of the two places that are read: a buffer, or the copy.
#pragma once

#include "record/counter_file.h"

// Drops the copy of the tick that was made at `since`.
void tick_copy_begin(uint64_t since);
// The buffer then counts as empty to a salvage, until `thread_buffer_empty` has made it so.
void tick_copy_add(struct thread_buffer *buffer);

static inline bool tick_copy_has(const struct tick_copy *copy, const struct thread_buffer *buffer) {
    uint32_t end = LOAD(buffer->copy_end);
    return end && end <= LOAD(copy->count);
}
