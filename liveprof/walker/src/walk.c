#include "walk.h"

#include <stdlib.h>
#include <time.h>

#define FIRST_CAPACITY 1024
#define STEPS_BETWEEN_CLOCKS 4096

const struct request *request;
uint64_t flaws;

static uint64_t deadline, steps;

static uint64_t cpu_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void walk_begin(const struct request *wanted) {
    request = wanted;
    flaws = steps = 0;
    deadline = cpu_time() + request->cpu_time_limit;
}

bool walk_grow(void **items, size_t *capacity, size_t item_size, size_t limit) {
    size_t wanted = smaller(*capacity ? 2 * *capacity : FIRST_CAPACITY, limit);
    void *grown = wanted > *capacity ? realloc(*items, wanted * item_size) : NULL;
    if (!grown) {
        flaws |= FLAW_ROOM;
        return false;
    }
    *items = grown;
    *capacity = wanted;
    return true;
}

bool walk_has_time(void) {
    if (++steps % STEPS_BETWEEN_CLOCKS == 0 && cpu_time() > deadline) flaws |= FLAW_TIME;
    return !(flaws & FLAW_TIME);
}
