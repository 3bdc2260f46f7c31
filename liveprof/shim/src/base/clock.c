#include "base/clock.h"

#include <errno.h>
#include <time.h>

#include "arch/cpu.h"

#define SCALE_SHIFT 32

// Nanoseconds per cycle, in fixed point. It is 0 if the counter's rate is not constant.
HOT_DATA static uint64_t cycle_scale;

struct clock_pair {
    uint64_t cycles;
    uint64_t nanoseconds;
};

static uint64_t read_clock(clockid_t clock) {
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

NOT_INLINED uint64_t clock_monotonic(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_of_thread(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t clock_of_process(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

INLINED uint64_t clock_fast(void) {
    if (UNLIKELY(!cycle_scale)) return clock_monotonic();
    return (uint64_t)((__uint128_t)arch_cycles() * cycle_scale >> SCALE_SHIFT);
}

void clock_sleep(uint64_t nanoseconds) {
    struct timespec left = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

// Keeps the tightest of several tries, since any one of them may be preempted.
static struct clock_pair read_both_clocks(void) {
    struct clock_pair best = {0, 0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 16; attempt++) {
        uint64_t before = arch_cycles();
        uint64_t nanoseconds = clock_monotonic();
        uint64_t width = arch_cycles() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct clock_pair){before + width / 2, nanoseconds};
        }
    }
    return best;
}

void clock_calibrate(void) {
    if (!arch_cycles_are_steady()) return;

    struct clock_pair first = read_both_clocks();
    clock_sleep(5 * MILLISECOND);
    struct clock_pair last = read_both_clocks();
    if (last.cycles <= first.cycles) return;
    double ratio =
        (double)(last.nanoseconds - first.nanoseconds) / (double)(last.cycles - first.cycles);
    cycle_scale = (uint64_t)(ratio * (double)(UINT64_C(1) << SCALE_SHIFT));
}
