// Where a tensor lives or a kernel runs: the CPU, or a GPU by the number that CUDA gives it.
#pragma once

#include "wire/packer.h"

#define CPU 0
#define MAX_GPUS 32
#define DEVICES (1 + MAX_GPUS)
#define SIMULATED_NPU \
    DEVICES  // It has ops but no allocator, so tables by device have no row for it.

// Returns CPU for an ordinal that is out of range.
static inline uint8_t gpu_numbered(uint64_t ordinal) {
    return ordinal < MAX_GPUS ? (uint8_t)(ordinal + 1) : CPU;
}

void pack_device(struct packer *out, unsigned device);
