// Leaves out the ops that torch.compile runs on fake tensors. They are part of the compile.
//
// Each of those goes back to Python to be dispatched, which is where these are called.
#pragma once

#include "record/threads.h"

// If the thread is compiling, this forgets its ops in progress, ignores its new ones, and returns
// true. Then tracing_end() must follow.
bool tracing_begin(struct thread *thread);
void tracing_end(struct thread *thread);
