// Tells an OpenMP team's work from its spinning, around `GOMP_parallel(body, data, ...)`.
//
// It uses each thread's CPU clock. On the wall clock, waiting for a core would look like either.
#pragma once

#include "arch/hooked_call.h"
#include "record/threads.h"

// Wraps the region's body in ours. Returns false if the region is inside another.
bool openmp_begin_region(struct thread *thread, struct hooked_call *call);
void openmp_end_region(struct thread *thread, const struct hooked_call *call);
