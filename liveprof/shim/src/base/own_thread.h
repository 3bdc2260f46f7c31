// Starts the shim's threads.
#pragma once

#include "base/common.h"

// The stack size of our threads, or 0 for the default. libc keeps the stack of a thread that has
// ended, so the injector asks for a small one. It can, because it knows how much thread-local
// storage the program needs.
extern size_t own_thread_stack_size;

// The thread is detached, and takes none of the target's signals. Returns false on failure.
bool own_thread_start(void *(*body)(void *));
// Blocks signals in the same way, for the thread that the injector starts.
void own_thread_block_signals(void);

// Whether the program's last thread has ended, so that only `ours` threads keep the process alive.
bool own_threads_are_alone(unsigned ours);
