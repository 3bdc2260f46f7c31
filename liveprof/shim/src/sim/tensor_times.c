#include "sim/tensor_times.h"

#include "base/clock.h"

static struct times_of_tensor *entry_of(struct tensor_times *times, struct request request) {
    struct times_of_tensor *entry = &times->by_serial[request.tensor];
    if (UNLIKELY(!entry->is_used)) {
        times->serials[times->count++] = request.tensor;
        *entry = (struct times_of_tensor){true, .first_push = request.pushed, .shortest = NEVER};
    }
    if (request.pushed < entry->first_push) entry->first_push = request.pushed;
    return entry;
}

void tensor_times_push(struct tensor_times *times, struct request request) {
    entry_of(times, request);
}

void tensor_times_pop(struct tensor_times *times, struct request request, uint64_t cycle) {
    struct times_of_tensor *entry = entry_of(times, request);
    uint64_t latency = clock_between(request.pushed, cycle);
    if (!entry->pops++ || latency > entry->longest)
        entry->longest = latency, entry->slowest_push = request.pushed;
    if (latency < entry->shortest) entry->shortest = latency;
    if (cycle > entry->last_pop) entry->last_pop = cycle;
    entry->total += latency;
}

void tensor_times_write(const struct tensor_times *times, struct batch *batch) {
    for (const uint32_t *serial = times->serials; serial < times->serials + times->count;
         serial++) {
        const struct times_of_tensor *each = &times->by_serial[*serial];
        BATCH_NUMBERS(batch, "tensor_times", *serial, each->first_push, each->pops, each->last_pop,
                      each->total, each->pops ? each->shortest : 0, each->longest,
                      each->slowest_push);
    }
}

void tensor_times_empty(struct tensor_times *times) {
    while (times->count) times->by_serial[times->serials[--times->count]].is_used = false;
}
