// What a process on the null runtime tells the double of NVML, in "$NVML_DOUBLE/GPU.null.PID".
#pragma once

#include <stdint.h>
#include <time.h>

#define LEDGER_NAME "null"
#define NULL_GPU_MEMORY (UINT64_C(4) << 30)
#define NULL_CONTEXT_MEMORY (UINT64_C(300) << 20)

struct ledger_entry {
    int pid;
    uint64_t memory;
    int64_t busy, busy_until;  // The time that its work takes, and when that will have ended.
};

static inline int64_t ledger_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
