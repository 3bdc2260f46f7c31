// Makes all our calls of CUDA and CUPTI, on a thread of its own. Those calls hang when a GPU hangs,
// and the rest of the shim must keep working then.
#pragma once

#include "wire/batch.h"

// Sets the library to time kernels with. Once one has been loaded, it stays.
void cuda_use_cupti(const char *path);

// Never waits. The thread starts when it is wanted, and ends when it is not.
void cuda_set(bool is_watching, bool times_kernels);

// Waits up to 100 ms for finished kernels to be counted. With `is_forced`, kernels that are still
// running count as dropped.
void cuda_flush(bool is_forced);

// Reports the GPUs that the target has a context on, and whether kernels are being timed.
void cuda_write_state(struct batch *batch);

bool cuda_has_thread(void);
void cuda_forget_after_fork(void);
