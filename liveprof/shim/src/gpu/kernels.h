// Counts what ran on a GPU of any vendor, and accounts its time to the ops that launched it.
#pragma once

#include "base/common.h"

// One kernel, copy or fill that has run on a GPU.
struct gpu_work {
    uint64_t start, end;  // By clock_monotonic().
    uint32_t ordinal;     // The vendor's number for the GPU.
    uint32_t stream;
    uint32_t correlation;  // The vendor's id for the call that launched it.
    const char *name;
    bool is_copy;  // A fill counts as a copy.
};

// While collection is switched off, tracing stays on and its records are ignored.
void kernels_set_counting(bool is_wanted);

// Call this each time that tracing begins, before the functions below.
bool kernels_reset(void);

// Any thread may call this.
void kernels_note_loss(uint64_t records);

// Only one thread may call these. A round ends when all records that have arrived are counted.
void kernels_count(const struct gpu_work *work);
void kernels_end_round(void);
// Records are missing before the next one, and their time must not pass for idle.
void kernels_skip_lost_time(void);
