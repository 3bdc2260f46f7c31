#include "memory/live_sites.h"

#define MAX_SITES 16384
#define CHAIN_BITS 10

bool live_sites_init(struct counter_table *sites) {
    return counter_table_init(sites, MAX_SITES, CHAIN_BITS);
}

uint64_t *live_sites_add(struct counter_table *sites, const struct tensor *tensor) {
    uint64_t *values = counter_table_values(sites, site_key(tensor));
    if (!values) return NULL;
    values[SITE_TENSORS] += tensor->weight;
    values[SITE_BYTES] += tensor->bytes * tensor->weight;
    return values;
}

static int most_bytes_first(const void *left, const void *right) {
    uint64_t first = ((const struct counter_row *)left)->values[SITE_BYTES];
    uint64_t second = ((const struct counter_row *)right)->values[SITE_BYTES];
    return (first < second) - (first > second);
}

void live_sites_sort(struct counter_table *sites) {
    counter_table_sort(sites, most_bytes_first);
}
