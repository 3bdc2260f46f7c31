// Counts what ran on a GPU, and charges it to the ops that launched it.
#pragma once

#include "base/common.h"
#include "gpu/cuda/cupti_abi.h"

// In the table of ops, this byte and a device stand before the name of a kernel or a copy.
#define GPU_MARK '\xfd'

// While collection is switched off, CUPTI stays on and its records are passed over.
void kernels_set_counting(bool is_wanted);

// Before all that follow, each time that tracing begins.
bool kernels_reset(void);

// On the thread that makes a call of CUDA's, which may launch any number of kernels.
void kernels_note_launch(uint32_t correlation);

// From any thread.
void kernels_note_loss(uint64_t records);

// From one thread only. A round is all the records that have come so far.
void kernels_count(const struct activity *record);
void kernels_end_round(void);
