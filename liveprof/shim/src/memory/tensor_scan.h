// Scans the tensor table at each tick, and reports what is being held.
#pragma once

#include "record/thread_buffer.h"
#include "wire/batch.h"

bool census_create(void);
void census_destroy(void);

// Reports the listed tensors that have gone, those born before `born_before` that are not yet
// listed, and what each op and line holds.
void census_write_changes(struct batch *batch, uint64_t born_before);
// Reports every listed tensor again.
void census_write_all(struct batch *batch);

// Reports a tensor that came and went between ticks.
void census_write_sample(struct batch *batch, const struct tensor_sample *sample);
