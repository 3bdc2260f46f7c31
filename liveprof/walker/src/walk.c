#include "walk.h"

#include <stdlib.h>
#include <time.h>

#define FIRST_CAPACITY 1024
#define STEPS_BETWEEN_CLOCKS 4096

const struct request *request;
uint64_t flaws;

static uint64_t deadline, end_of_slice, steps;
static bool has_time;

static uint64_t cpu_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void walk_begin(const struct request *wanted) {
    request = wanted;
    flaws = steps = 0;
    end_of_slice = deadline = cpu_time() + request->cpu_time_limit;
    has_time = true;
}

bool walk_begin_slice(void) {
    uint64_t now = cpu_time();
    end_of_slice = now + (deadline - now) / 2;
    if (!(has_time = now < deadline)) flaws |= FLAW_TIME;
    return has_time;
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
    if (++steps % STEPS_BETWEEN_CLOCKS || cpu_time() <= end_of_slice) return has_time;
    flaws |= FLAW_TIME;
    return has_time = false;
}
