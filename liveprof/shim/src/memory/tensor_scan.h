// Scans the tensor table at each tick, and reports the live tensors.
#pragma once

#include "record/buffers/thread_buffer.h"
#include "wire/batch.h"

bool tensor_scan_create(void);
void tensor_scan_destroy(void);

// Reports 3 things: the listed tensors that have been freed, the unlisted ones that were allocated
// before `allocated_before`, and the live bytes of each allocation site.
void tensor_scan_write_changes(struct batch *batch, uint64_t allocated_before);
// Reports every listed tensor again.
void tensor_scan_write_all(struct batch *batch);

// Reports a tensor that came and went between ticks.
void tensor_scan_write_sample(struct batch *batch, const struct tensor_sample *sample);
