// How a target tells its test that it is alive and unharmed, without a system call.
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

// An emulated injector would never keep up with the usual pace of signals.
#ifndef SLOWNESS
#define SLOWNESS 1
#endif

static volatile struct counters { unsigned beats, interruptions, corruptions; } * counters;

__attribute__((constructor)) static void map_counters(void) {
    int file = atoi(getenv("COUNTERS"));
    counters = mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

// After a call that should only ever succeed or time out.
static inline void beat(long result) {
    if (result < 0 && errno == EINTR) counters->interruptions++;
    else if (result < 0 && errno != EAGAIN && errno != ETIMEDOUT) counters->corruptions++;
    counters->beats++;
}
