// How the doubles of CUDA tell the double of CUPTI what they do.
#pragma once

#include <stdint.h>

enum work_kind {
    WORK_KERNEL,
    WORK_COPY_TO_GPU,
    WORK_COPY_TO_HOST,
    WORK_COPY_ON_GPU,
    WORK_PEER_COPY,
    WORK_FILL
};

// One thing that runs on a GPU. Times are by CLOCK_MONOTONIC, and may lie in the future.
struct work {
    enum work_kind kind;
    const char *name;
    int device, stream;
    int64_t start, end;
};

struct tracer {
    uint32_t (*enter)(const char *function);  // Returns the call's correlation id.
    void (*leave)(const char *function, uint32_t correlation);
    void (*queue)(struct work work, uint32_t correlation);
    int64_t started;  // When it was last switched on.
};

extern struct tracer *toy_tracer;

void toy_use(int device);
int toy_is_initialized(void);
// One call, with at most one piece of work. Its times count from when the tracer was switched on.
void toy_launch(const char *function, const char *kernel, int device, long start, long end);
