// The counter file is shared memory that holds all that has been counted since the last tick.
//
// Viewers keep it open, so it outlives a process that ends with no last tick: see
// `server/ticks/salvage.h`. It starts with a `struct counter_file`. The epoch's tables follow, and
// then the thread buffers. Where no file can be made, all of that is private memory instead.
#pragma once

#include "base/descriptor.h"
#include "base/pages.h"
#include "record/buffers/thread_buffer.h"
#include "record/call_trees.h"
#include "record/status.h"
#include "wire/batch.h"
#include "wire/devices.h"

#define MAX_THREADS 2048
#define MAX_BUFFERS (MAX_THREADS + 1)  // The collector has one to swap in.
#define NAME_LOG_WORDS (1u << 18)
#define TICK_COPY_ROWS 16384

#define WHOLE_PAGES(size) (((size) + MAX_PAGE_BYTES - 1) / MAX_PAGE_BYTES * MAX_PAGE_BYTES)
#define HEAD_SIZE WHOLE_PAGES(sizeof(struct counter_file))
#define EPOCH_TABLES_SIZE WHOLE_PAGES(sizeof(struct epoch_tables))
#define FIRST_BUFFER_OFFSET (HEAD_SIZE + EPOCH_TABLES_SIZE)
#define BUFFER_STRIDE WHOLE_PAGES(sizeof(struct thread_buffer))
#define COUNTER_FILE_SIZE (FIRST_BUFFER_OFFSET + MAX_BUFFERS * BUFFER_STRIDE)

#define ENDED_SPANS 2048

// The sampler looks up what the thread did during a span, to explain the slow ones.
struct ended_span {
    uint64_t number;  // It counts from 1, and is written last.
    uint64_t entry;   // Its op and its start, as in a status.
    uint64_t duration;
    uint64_t tid;
};

// The rows that the latest tick took from the thread buffers: see `server/ticks/tick_copy.h`.
struct tick_copy {
    uint64_t since;  // The time of the tick before it, or 0 if there is no copy.
    uint32_t count;
    uint8_t has_overflowed;
    struct counter_row rows[TICK_COPY_ROWS];
};

// `attach/connect/counter_file.py` knows the layout as far as the ended spans.
struct counter_file {
    uint64_t last_tick;     // By clock_monotonic(). It is 0 while nothing is counted.
    uint64_t clock_offset;  // clock_monotonic() less clock_fast().
    uint32_t status_count;
    uint32_t buffer_count;
    uint32_t name_log_end;
    uint32_t name_log_sent;  // The names before this word were in a tick before the latest.
    uint8_t counts_memory, samples_tensors;
    struct status statuses[MAX_THREADS];
    uint64_t ended_span_count;
    struct ended_span ended_spans[ENDED_SPANS];  // A ring.
    struct memory_level levels[DEVICES];
    // Each entry is a length in bytes, then a table of one event, padded to whole words.
    uint32_t name_log[NAME_LOG_WORDS];
};

struct epoch_tables {
    struct call_trees call_trees;
    struct tick_copy tick_copy;
};

// Its address never changes, so a hook may use it at any time.
extern struct counter_file *counter_file;
// These last for one epoch, so a hook that uses them must hold a thread buffer.
extern struct epoch_tables *epoch_tables;

bool counter_file_init(void);

// Zeroes it for a new epoch, and opens the file if it is not open. Returns false if there is no
// memory.
bool counter_file_begin_epoch(void);
// Call this once no hook can hold a thread buffer.
void counter_file_end_epoch(void);
// Call this when the last subscriber has gone.
void counter_file_close(void);

// Cuts a forked child off from its parent's file. The caller holds the fork lock.
void counter_file_forget_after_fork(void);

// Its number is 0 if there is no file.
const struct descriptor *counter_file_descriptor(void);

// Any thread may call this. Returns NULL if there is no memory.
struct thread_buffer *counter_file_add_buffer(void);
void counter_file_remove_buffer(struct thread_buffer *buffer);

// Any thread may call this, for a name that no tick has had yet. `write` packs its event.
void counter_file_log_name(void (*write)(struct batch *, uint32_t id, const struct name *),
                           uint32_t id, const struct name *name);
