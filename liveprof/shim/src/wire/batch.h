// Writes one batch of events as a frame. `protocol/events.py` defines each kind's columns.
#pragma once

#include "wire/packer.h"

struct batch {
    struct packer *out;
    size_t frame_offset;
    struct open_array tables;
    struct open_array rows;
    const char *kind;  // Of the table that is open.
};

struct batch batch_begin(struct packer *out, uint64_t time);
// Starts an event. The caller then packs exactly `columns` values.
void batch_event(struct batch *batch, const char *kind, uint32_t columns);
// A whole event whose columns are all numbers.
void batch_numbers(struct batch *batch, const char *kind, const uint64_t *values, uint32_t count);
void batch_end(struct batch *batch);

#define BATCH_NUMBERS(batch, kind, ...) \
    batch_numbers(batch, kind, (uint64_t[]){__VA_ARGS__}, LENGTH(((uint64_t[]){__VA_ARGS__})))
