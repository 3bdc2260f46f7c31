// Makes all our calls of CUDA and CUPTI, on a thread of its own. They hang when a GPU does, and
// then nothing else must.
#pragma once

#include "wire/batch.h"

// The library to time kernels with. Once one is loaded, it stays.
void cuda_use_cupti(const char *path);

// Never waits. The thread starts when it is wanted, and ends when it is not.
void cuda_set(bool is_watching, bool times_kernels);

// Waits a little for the kernels that have ended to be counted. If it is forced, those that are
// still running count as dropped.
void cuda_flush(bool is_forced);

// The GPUs that the target has a context on, and whether kernels are being timed.
void cuda_write_state(struct batch *batch);

bool cuda_has_thread(void);
void cuda_forget_after_fork(void);
