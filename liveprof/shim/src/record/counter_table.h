// A bounded table of counters, with one writer. Every total that the shim keeps is a row in one:
// a thread's share of a tick, a whole tick, and all ticks so far differ only in what was merged.
#pragma once

#include "base/common.h"

// What a row counts. After each kind: the two parts of its key, then the meaning of its values.
enum tally_kind {
    TALLY_CALLS,     // op, caller: enum call_column
    TALLY_NESTED,    // op, nothing: as `NestedTime` in `protocol/events.py`
    TALLY_LATENCY,   // op, bucket / TALLY_COLUMNS: calls in each of that many buckets
    TALLY_MODULE,    // op, module: COLUMN_SELF, scaled up from a sample
    TALLY_INSTANCE,  // op, module: enum call_column, of every call
    TALLY_TEAM,      // thread id, nothing: enum team_column
    TALLY_TOKENS,    // nothing, nothing: their count
    TALLY_REQUESTS,  // serial of a simulated tensor, nothing: enum request_column
    TALLY_CHANNEL,   // channel, nothing: the same
    TALLY_CORE,      // core, nothing: busy cycles
    TALLY_CYCLES,    // nothing, nothing: their count
    TALLY_GPU_TIME,  // op that launched, nothing: COLUMN_SELF and COLUMN_TOTAL
    TALLY_GPU_BUSY,  // nothing, device: enum busy_column
    TALLY_MEMORY,    // op that allocated, device: enum memory_column
    TALLY_GAPS,      // nothing, device: enum gap_column
    TALLY_HOLDING,   // op, line: private to whoever scans the tensors
};

enum call_column { COLUMN_CALLS, COLUMN_SELF, COLUMN_TOTAL, COLUMN_LONGEST };
enum memory_column { COLUMN_ALLOCATIONS, COLUMN_ALLOCATED, COLUMN_FREES, COLUMN_FREED };
enum team_column { COLUMN_WORKING, COLUMN_SPINNING };
enum request_column { COLUMN_READS, COLUMN_WRITES, COLUMN_READ_BYTES, COLUMN_WRITTEN_BYTES };
enum busy_column { COLUMN_SPAN, COLUMN_BUSY };
enum gap_column { COLUMN_UNKNOWN_FREES, COLUMN_UNTRACKED };
#define TALLY_COLUMNS 4

struct tally_row {
    uint64_t key;
    uint32_t next;  // In its chain: a row's index plus one, or zero.
    uint64_t values[TALLY_COLUMNS];
};

// Rows are dense and chained, not open-addressed, so that few rows touch few pages.
struct tally {
    uint32_t count;
    uint32_t capacity;
    unsigned chain_bits;
    uint32_t *chains;
    struct tally_row *rows;
};

static inline uint64_t tally_key(enum tally_kind kind, uint32_t op, uint16_t detail) {
    return (uint64_t)kind << 48 | (uint64_t)op << 16 | detail;
}

static inline enum tally_kind row_kind(const struct tally_row *row) {
    return (enum tally_kind)(row->key >> 48);
}

static inline uint32_t row_op(const struct tally_row *row) {
    return (uint32_t)(row->key >> 16);
}

static inline uint16_t row_detail(const struct tally_row *row) {
    return (uint16_t)row->key;
}

bool tally_init(struct tally *tally, uint32_t capacity, unsigned chain_bits);

static inline uint32_t *tally_chain(struct tally *tally, uint64_t key) {
    return &tally->chains[scatter(key) >> (64 - tally->chain_bits)];
}

uint64_t *tally_add_row(struct tally *tally, uint64_t key);

// The values under a key, zeroed if it is new. When the table is full, NULL and a counted drop.
static inline uint64_t *tally_values(struct tally *tally, uint64_t key) {
    for (uint32_t link = *tally_chain(tally, key); LIKELY(link);) {
        struct tally_row *row = &tally->rows[link - 1];
        if (LIKELY(row->key == key)) return row->values;
        link = row->next;
    }
    return tally_add_row(tally, key);
}

void tally_merge_row(struct tally *into, const struct tally_row *row);
void tally_merge(struct tally *into, const struct tally *from);
void tally_sort(struct tally *tally, int (*compare)(const void *, const void *));
void tally_empty(struct tally *tally);
// Empties the table and gives its memory back.
void tally_release(struct tally *tally);
// Gives its addresses back too. It can then only be initialized again.
void tally_destroy(struct tally *tally);

// Something happened that no table had room for.
void count_drop(void);
void count_drops(uint64_t count);
uint64_t take_drops(void);
