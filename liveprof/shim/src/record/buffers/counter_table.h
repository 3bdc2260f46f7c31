// A bounded hash table of counters, with one writer. Every total that the shim keeps is a row in
// such a table. There is one for each thread buffer, one for the tick, and one for the epoch.
#pragma once

#include "base/common.h"

// What a row counts. After each kind: the two parts of its key, then the meaning of its values.
enum counter_kind {
    COUNTER_CALLS,         // op, caller: enum call_column
    COUNTER_NESTED,        // op, nothing: as `NestedTime` in `protocol/events/core.py`
    COUNTER_OUTCOME,       // op, nothing: enum outcome_column
    COUNTER_LATENCY,       // op, bucket / BUCKETS_PER_ROW: calls in each of that many buckets
    COUNTER_MODULE,        // op, module: enum module_column, scaled up from a sample
    COUNTER_WORK,          // op, nothing: enum work_column, scaled up likewise
    COUNTER_INSTANCE,      // op, module: enum call_column, of every call
    COUNTER_TEAM,          // thread id, nothing: enum team_column
    COUNTER_TOKENS,        // nothing, nothing: enum token_column
    COUNTER_REQUESTS,      // serial of a simulated tensor, nothing: enum request_column
    COUNTER_CHANNEL,       // channel, nothing: the same
    COUNTER_CORE,          // core, nothing: busy cycles
    COUNTER_CYCLES,        // nothing, nothing: their count
    COUNTER_GPU_TIME,      // op that launched, nothing: COLUMN_SELF and COLUMN_TOTAL
    COUNTER_GPU_BUSY,      // nothing, device: enum busy_column
    COUNTER_GPU_LINE,      // op that launched, line: the time on the GPU
    COUNTER_GPU_PHASE,     // phase, nothing: the time that the GPUs were busy
    COUNTER_MEMORY,        // op that allocated, device: enum memory_column
    COUNTER_GAPS,          // nothing, device: enum gap_column
    COUNTER_LIVE_BY_SITE,  // device and op, line: see `memory/live_sites.h`
    // Thread buffers also have rows of timings, whose keys are higher: see `thread_buffer.h`.
};

enum call_column {
    COLUMN_CALLS,
    COLUMN_SELF,
    COLUMN_TOTAL,
    COLUMN_LONGEST,
    COLUMN_ESTIMATED_CALLS,
    COLUMN_ESTIMATED_SELF,
};
enum module_column {
    COLUMN_MODULE_SELF,
    COLUMN_BACKWARD_SELF,
    COLUMN_FORWARD_CALLS,
    COLUMN_MODULE_FLOPS,
    COLUMN_OUTPUT_BYTES,
    COLUMN_MODULE_CALLS,
};
enum outcome_column { COLUMN_OUTCOMES, COLUMN_EXCEPTIONS, COLUMN_AWAITING };
enum work_column { COLUMN_KNOWN_CALLS, COLUMN_UNKNOWN_CALLS, COLUMN_FLOPS, COLUMN_BYTES };
enum memory_column { COLUMN_ALLOCATIONS, COLUMN_ALLOCATED, COLUMN_FREES, COLUMN_FREED };
enum team_column { COLUMN_WORKING, COLUMN_SPINNING };
enum token_column { COLUMN_DECODED, COLUMN_PROMPT };
enum request_column { COLUMN_READS, COLUMN_WRITES, COLUMN_READ_BYTES, COLUMN_WRITTEN_BYTES };
enum busy_column {
    COLUMN_OBSERVED,
    COLUMN_BUSY,
    COLUMN_COMMUNICATING,
    COLUMN_COMPUTING,
    COLUMN_IN_KERNELS,
    COLUMN_LONG_GAPS,
};
enum gap_column { COLUMN_UNKNOWN_FREES, COLUMN_UNTRACKED };
#define COUNTER_COLUMNS 6
#define BUCKETS_PER_ROW 4

struct counter_row {
    uint64_t key;
    uint32_t next;  // The next row in its chain, as an index plus 1, or 0.
    uint64_t values[COUNTER_COLUMNS];
};
_Static_assert(sizeof(struct counter_row) == 64, "a row is one cache line");

// Rows are dense and chained, not open-addressed, so that few rows touch few pages.
struct counter_table {
    uint32_t count;
    uint32_t capacity;
    unsigned chain_bits;
    uint32_t *chains;
    struct counter_row *rows;
};

static inline uint64_t counter_key(enum counter_kind kind, uint32_t op, uint16_t detail) {
    return (uint64_t)kind << 48 | (uint64_t)op << 16 | detail;
}

static inline enum counter_kind row_kind(const struct counter_row *row) {
    return (enum counter_kind)(row->key >> 48);
}

static inline uint32_t row_op(const struct counter_row *row) {
    return (uint32_t)(row->key >> 16);
}

static inline uint16_t row_detail(const struct counter_row *row) {
    return (uint16_t)row->key;
}

bool counter_table_init(struct counter_table *table, uint32_t capacity, unsigned chain_bits);

static inline uint32_t *counter_table_chain(struct counter_table *table, uint64_t key) {
    return &table->chains[fib_hash(key) >> (64 - table->chain_bits)];
}

uint64_t *counter_table_add_row(struct counter_table *table, uint64_t key);

// Returns NULL if the key is new.
static inline uint64_t *counter_table_find(struct counter_table *table, uint64_t key) {
    for (uint32_t link = *counter_table_chain(table, key); LIKELY(link);) {
        struct counter_row *row = &table->rows[link - 1];
        if (LIKELY(row->key == key)) return row->values;
        link = row->next;
    }
    return NULL;
}

// Returns the values under a key, which are 0 if it is new. If the table is full, it counts a drop
// and returns NULL.
static inline uint64_t *counter_table_values(struct counter_table *table, uint64_t key) {
    return counter_table_find(table, key) ?: counter_table_add_row(table, key);
}

void counter_table_merge_row(struct counter_table *into, const struct counter_row *row);
void counter_table_merge(struct counter_table *into, const struct counter_table *from);
void counter_table_sort(struct counter_table *table, int (*compare)(const void *, const void *));
void counter_table_empty(struct counter_table *table);
// Empties the table and gives its memory back.
void counter_table_release(struct counter_table *table);
// Unmaps the table. It must be initialized again before any other use.
void counter_table_destroy(struct counter_table *table);

// Counts an event that no table had room for.
void count_drop(void);
void count_drops(uint64_t count);
uint64_t take_drops(void);
