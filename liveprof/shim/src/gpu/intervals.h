// The times in which something held, as sorted and disjoint intervals. They must be merged, because
// streams overlap and records come in any order.
#pragma once

#include "base/common.h"

#define MAX_INTERVALS 16384

struct interval {
    uint64_t start, end;
};

// All zeros is empty. Once it is full, the older half is forgotten.
struct intervals {
    uint32_t count;
    uint64_t first_start, forgotten_until;
    struct interval all[MAX_INTERVALS];
};

// Returns how much of the interval is new.
uint64_t intervals_add(struct intervals *times, struct interval added);
// From the first start to the last end.
uint64_t intervals_extent(const struct intervals *times);
void intervals_clear(struct intervals *times);
