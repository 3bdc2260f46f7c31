#include "record/buffers/counter_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/pages.h"

static uint64_t drops;

COLD void count_drop(void) {
    count_drops(1);
}

void count_drops(uint64_t count) {
    FETCH_ADD(drops, count);
}

uint64_t take_drops(void) {
    return EXCHANGE(drops, 0);
}

static size_t chains_size(const struct counter_table *table) {
    return sizeof *table->chains << table->chain_bits;
}

static size_t whole_size(const struct counter_table *table) {
    return chains_size(table) + table->capacity * sizeof *table->rows;
}

bool counter_table_init(struct counter_table *table, uint32_t capacity, unsigned chain_bits) {
    *table = (struct counter_table){.capacity = capacity, .chain_bits = chain_bits};
    table->chains = pages_reserve(whole_size(table));
    if (!table->chains) return false;
    table->rows = (void *)((char *)table->chains + chains_size(table));
    return true;
}

COLD uint64_t *counter_table_add_row(struct counter_table *table, uint64_t key) {
    if (table->count == table->capacity) {
        count_drop();
        return NULL;
    }
    uint32_t *chain = counter_table_chain(table, key);
    struct counter_row *row = &table->rows[table->count++];
    *row = (struct counter_row){.key = key, .next = *chain};
    *chain = table->count;
    return row->values;
}

void counter_table_merge_row(struct counter_table *into, const struct counter_row *row) {
    uint64_t *values = counter_table_values(into, row->key);
    for (int column = 0; values && column < COUNTER_COLUMNS; column++) {
        bool is_maximum = row_kind(row) == COUNTER_CALLS && column == COLUMN_LONGEST;
        if (!is_maximum) values[column] += row->values[column];
        else if (row->values[column] > values[column]) values[column] = row->values[column];
    }
}

void counter_table_merge(struct counter_table *into, const struct counter_table *from) {
    for (const struct counter_row *row = from->rows; row < from->rows + from->count; row++)
        counter_table_merge_row(into, row);
}

void counter_table_sort(struct counter_table *table, int (*compare)(const void *, const void *)) {
    qsort(table->rows, table->count, sizeof *table->rows, compare);
    memset(table->chains, 0, chains_size(table));
    for (uint32_t index = 0; index < table->count; index++) {
        uint32_t *chain = counter_table_chain(table, table->rows[index].key);
        table->rows[index].next = *chain;
        *chain = index + 1;
    }
}

void counter_table_empty(struct counter_table *table) {
    if (table->count) memset(table->chains, 0, chains_size(table));
    table->count = 0;
}

void counter_table_release(struct counter_table *table) {
    pages_clear(table->chains, whole_size(table));
    table->count = 0;
}

void counter_table_destroy(struct counter_table *table) {
    // A child that is forked meanwhile must not be left a pointer to unmapped memory.
    size_t size = whole_size(table);
    pages_release(EXCHANGE(table->chains, NULL), size);
    *table = (struct counter_table){0};
}
