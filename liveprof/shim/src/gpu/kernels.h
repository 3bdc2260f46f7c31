// Counts what ran on a GPU, and charges it to the ops that launched it.
#pragma once

#include "base/common.h"

// One kernel, copy or fill that has run on a GPU.
struct gpu_work {
    uint64_t start, end;
    uint32_t ordinal;      // The vendor's number for the GPU.
    uint32_t correlation;  // The vendor's id for the call that launched it.
    const char *name;
    bool is_copy;  // A fill counts as a copy.
};

// While collection is switched off, CUPTI stays on and its records are passed over.
void kernels_set_counting(bool is_wanted);

// Before all that follow, each time that tracing begins.
bool kernels_reset(void);

// On the thread that makes a call of CUDA's, which may launch any number of kernels.
void kernels_note_launch(uint32_t correlation);

// From any thread.
void kernels_note_loss(uint64_t records);

// From one thread only. A round is all the records that have come so far.
void kernels_count(const struct gpu_work *work);
void kernels_end_round(void);
