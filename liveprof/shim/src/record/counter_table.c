#include "record/counter_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/pages.h"

static uint64_t drops;

void count_drop(void) {
    count_drops(1);
}

void count_drops(uint64_t count) {
    FETCH_ADD(drops, count);
}

uint64_t take_drops(void) {
    return EXCHANGE(drops, 0);
}

static size_t chains_size(const struct tally *tally) {
    return sizeof *tally->chains << tally->chain_bits;
}

static size_t whole_size(const struct tally *tally) {
    return chains_size(tally) + tally->capacity * sizeof *tally->rows;
}

bool tally_init(struct tally *tally, uint32_t capacity, unsigned chain_bits) {
    *tally = (struct tally){.capacity = capacity, .chain_bits = chain_bits};
    tally->chains = pages_reserve(whole_size(tally));
    if (!tally->chains) return false;
    tally->rows = (void *)((char *)tally->chains + chains_size(tally));
    return true;
}

COLD uint64_t *tally_add_row(struct tally *tally, uint64_t key) {
    if (tally->count == tally->capacity) {
        count_drop();
        return NULL;
    }
    uint32_t *chain = tally_chain(tally, key);
    struct tally_row *row = &tally->rows[tally->count++];
    *row = (struct tally_row){.key = key, .next = *chain};
    *chain = tally->count;
    return row->values;
}

void tally_merge_row(struct tally *into, const struct tally_row *row) {
    uint64_t *values = tally_values(into, row->key);
    for (int column = 0; values && column < TALLY_COLUMNS; column++) {
        bool is_maximum = row_kind(row) == TALLY_CALLS && column == COLUMN_LONGEST;
        if (!is_maximum) values[column] += row->values[column];
        else if (row->values[column] > values[column]) values[column] = row->values[column];
    }
}

void tally_merge(struct tally *into, const struct tally *from) {
    for (const struct tally_row *row = from->rows; row < from->rows + from->count; row++)
        tally_merge_row(into, row);
}

void tally_sort(struct tally *tally, int (*compare)(const void *, const void *)) {
    qsort(tally->rows, tally->count, sizeof *tally->rows, compare);
    memset(tally->chains, 0, chains_size(tally));
    for (uint32_t index = 0; index < tally->count; index++) {
        uint32_t *chain = tally_chain(tally, tally->rows[index].key);
        tally->rows[index].next = *chain;
        *chain = index + 1;
    }
}

void tally_empty(struct tally *tally) {
    if (tally->count) memset(tally->chains, 0, chains_size(tally));
    tally->count = 0;
}

void tally_release(struct tally *tally) {
    pages_clear(tally->chains, whole_size(tally));
    tally->count = 0;
}

void tally_destroy(struct tally *tally) {
    pages_release(tally->chains, whole_size(tally));
    *tally = (struct tally){0};
}
