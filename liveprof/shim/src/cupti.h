// Turns CUPTI on and off. Any of these may block, so they are for the CUDA thread alone.
#pragma once

#include "batch.h"

// Does nothing if it is on, or has failed with this path since it was last stopped.
void cupti_start(const char *path);
void cupti_collect(bool is_last);
// The last step is left to the next thread of the target that returns from a call of CUDA's.
void cupti_stop(void);

// These three are for any thread.
bool cupti_is_on(void);
void cupti_write_state(struct batch *batch);
void cupti_forget_after_fork(void);
