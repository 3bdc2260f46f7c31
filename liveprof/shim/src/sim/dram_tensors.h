// A simulator's tensors, each with a serial number from 1. They are kept with or without a viewer.
//
// Only the holder of the simulation buffer changes them. The collector reads them meanwhile.
#pragma once

#include "wire/batch.h"

#define UNMAPPED 0
#define MAX_DRAM_TENSORS 131072

bool dram_tensors_init(void);

void dram_tensor_declare(uint64_t cycle, uint64_t id, const char *name, uint64_t address,
                         uint64_t size);
void dram_tensor_release(uint64_t cycle, uint64_t id);
uint32_t dram_tensor_with_id(uint64_t id);
uint32_t dram_tensor_at(uint64_t address);

// Writes all tensors, or only those that were declared or released since the last call.
void dram_tensors_write(struct batch *batch, bool all);
