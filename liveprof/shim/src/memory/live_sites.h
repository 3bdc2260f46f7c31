// Adds up live tensors by allocation site, which is a device, an op and a Python line.
#pragma once

#include "record/buffers/counter_table.h"
#include "record/buffers/tensor.h"

// The last two columns are the caller's to fill in.
enum site_column { SITE_TENSORS, SITE_BYTES, SITE_OLDEST_AGE, SITE_EXAMPLE_SLOT };

bool live_sites_init(struct counter_table *sites);
// Adds a tensor to its site. Returns that row's values, or NULL if the table is full.
uint64_t *live_sites_add(struct counter_table *sites, const struct tensor *tensor);
// Puts the site with the most bytes first.
void live_sites_sort(struct counter_table *sites);

static inline uint64_t site_key(const struct tensor *tensor) {
    return counter_key(COUNTER_LIVE_BY_SITE, (uint32_t)tensor->device << 16 | tensor->op,
                       tensor->line);
}

static inline uint8_t site_device(const struct counter_row *row) {
    return (uint8_t)(row_op(row) >> 16);
}

static inline uint16_t site_op(const struct counter_row *row) {
    return (uint16_t)row_op(row);
}

static inline uint16_t site_line(const struct counter_row *row) {
    return row_detail(row);
}
