// Turns the shim's tables into events.
#pragma once

#include "record/thread_buffer.h"
#include "wire/batch.h"

// The last id of each table of names that has been reported.
struct names_reported {
    uint32_t ops, modules, lines;
};

// Reports the names that are newer than `reported`, and updates it.
void write_names(struct batch *batch, struct names_reported *reported);
// Writes each row as an event. It sorts the table.
void write_counters(struct batch *batch, struct counter_table *counters);
void write_call_sample(struct batch *batch, const struct call_sample *sample);
void write_calls_in_progress(struct batch *batch);
