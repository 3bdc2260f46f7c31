// Starts the shim's threads.
#pragma once

#include "base/common.h"

// The C library keeps the stack of a thread that has ended. So the injector, which can add up the
// program's thread-local storage, asks for less than the usual size. Zero means the usual.
extern size_t own_thread_stack_size;

// It is detached, and takes none of the target's signals. False if it may not be started.
bool own_thread_start(void *(*body)(void *));
// For the thread that the injector starts.
void own_thread_block_signals(void);

// Whether the program's last thread has ended, so that only `ours` threads keep the process alive.
bool own_threads_are_alone(unsigned ours);
