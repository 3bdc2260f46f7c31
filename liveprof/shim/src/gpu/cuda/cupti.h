// Turns CUPTI on and off. Any of these may block, so they are for the CUDA thread alone.
#pragma once

#include "wire/batch.h"

// Does nothing if CUPTI is on, or has failed since it was last stopped. It calls `may_continue`
// between its steps.
void cupti_start(const char *path, bool (*may_continue)(void));
// Unless it is forced, a buffer stays with CUPTI while any of its kernels is still running.
void cupti_collect(bool is_forced);
// CUPTI stays loaded, with nothing enabled.
void cupti_stop(void);

// The rest are for any thread.
bool cupti_is_on(void);
void cupti_write_state(struct batch *batch);
void cupti_forget_after_fork(void);
