// Counts NVTX ranges that are pushed and popped, whether they come through NVTX or through Python.
#pragma once

#include "record/threads.h"

// While ranges are not wanted, none begins.
void ranges_set(bool is_wanted);
bool ranges_are_wanted(void);

uint16_t range_named(const char *name);

// Returns the calling thread if a range that begins now is to be counted, and otherwise NULL.
struct thread *range_thread(void);
// Ranges with the same token form one stack.
void range_push(struct thread *thread, const void *token, uint16_t op);
void range_pop(const void *token);
