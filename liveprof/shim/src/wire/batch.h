// Writes one batch of events as a frame. `protocol/events/core.py` defines each kind's columns.
#pragma once

#include "base/names.h"
#include "wire/packer.h"

struct batch {
    struct packer *out;
    size_t frame_offset;
    struct open_array tables;
    struct open_array rows;
    const char *kind;  // The kind of the table that is open.
};

struct batch batch_begin(struct packer *out, uint64_t time);
// Starts an event. The caller then packs exactly `columns` values.
void batch_event(struct batch *batch, const char *kind, uint32_t columns);
// Writes a whole event whose columns are all numbers.
void batch_numbers(struct batch *batch, const char *kind, const uint64_t *values, uint32_t count);
// Calls `write` for each name with an id above `reported`, and returns the id up to which none is
// missing. Names after one that is still being stored are written now, because they may be in use,
// and again the next time.
uint32_t batch_new_names(struct batch *batch, const struct names *names, uint32_t reported,
                         void (*write)(struct batch *, uint32_t id, const struct name *));
// Ends the table of the latest event. The next event starts another.
void batch_close_table(struct batch *batch);
// Adds a whole table that was packed elsewhere.
void batch_add_table(struct batch *batch, const uint8_t *table, size_t length);
void batch_end(struct batch *batch);

#define BATCH_NUMBERS(batch, kind, ...) \
    batch_numbers(batch, kind, (uint64_t[]){__VA_ARGS__}, LENGTH(((uint64_t[]){__VA_ARGS__})))
