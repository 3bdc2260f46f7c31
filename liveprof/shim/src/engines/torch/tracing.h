// Leaves out the ops that torch.compile runs, most of them on fake tensors. They are part of the
// compile.
#pragma once

#include "record/threads.h"

// Call this when PyTorch passes an op to Python, as it does for each fake tensor. If the thread is
// compiling, its ops in progress are forgotten, and it is ignored until the compile is over.
void tracing_check(struct thread *thread);
