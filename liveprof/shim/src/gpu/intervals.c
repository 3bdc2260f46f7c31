#include "gpu/intervals.h"

#include <string.h>

static void forget_older_half(struct intervals *times) {
    times->count = MAX_INTERVALS / 2;
    times->forgotten_until = times->all[times->count - 1].end;
    memcpy(times->all, times->all + times->count, sizeof times->all / 2);
}

uint64_t intervals_add(struct intervals *times, struct interval added) {
    if (times->count == MAX_INTERVALS) forget_older_half(times);
    if (added.start < times->forgotten_until) added.start = times->forgotten_until;
    if (added.end <= added.start) return 0;
    struct interval *all = times->all;
    uint32_t after = times->count;
    while (after && all[after - 1].start > added.end) after--;
    uint32_t first = after;
    uint64_t known = 0;
    for (; first && all[first - 1].end >= added.start; first--) {
        struct interval met = all[first - 1];
        known += met.end - met.start;
        if (met.start < added.start) added.start = met.start;
        if (met.end > added.end) added.end = met.end;
    }
    memmove(all + first + 1, all + after, (times->count - after) * sizeof *all);
    times->count = times->count - (after - first) + 1;
    all[first] = added;
    if (!times->first_start || added.start < times->first_start) times->first_start = added.start;
    return added.end - added.start - known;
}

uint64_t intervals_extent(const struct intervals *times) {
    return times->count ? times->all[times->count - 1].end - times->first_start : 0;
}

void intervals_clear(struct intervals *times) {
    times->first_start = times->forgotten_until = times->count = 0;
}
