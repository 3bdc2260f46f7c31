// The width of the windows in which traffic is summed: the least power of 2 at which the whole run
// needs no more than a set number of them. So it depends on the simulation, and not on its pace.
// `analysis/windows/traffic.py` has the same rule. The caller holds the simulation buffer.
#pragma once

#include "record/buffers/counter_table.h"

enum lane { TENSOR_LANE, CHANNEL_LANE, IN_FLIGHT_LANE, LANES };

// A window's key is its lane, then its subject, then its number.
#define NUMBER_BITS 44
#define SUBJECT_BITS 18
#define NUMBER_MASK ((UINT64_C(1) << NUMBER_BITS) - 1)

#define WINDOW_ROWS 300000  // That has room for a window of every tensor and channel besides.
#define WINDOW_CHAIN_BITS 16

static inline uint64_t window_key(enum lane lane, uint32_t subject, uint64_t number) {
    return ((uint64_t)lane << SUBJECT_BITS | subject) << NUMBER_BITS | number;
}

static inline uint64_t key_of_wider_window(uint64_t key) {
    return (key & ~NUMBER_MASK) | (key & NUMBER_MASK) / 2;
}

bool window_grid_init(void);
// Notes that something has happened in a lane. Returns the log2 of the width from now on.
unsigned window_grid_add(enum lane lane, uint32_t subject, uint64_t cycle);
