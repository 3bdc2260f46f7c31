// Turns the shim's tables into events.
#pragma once

#include "record/counter_file.h"

// The last id of each table of names that has been reported.
struct names_reported {
    uint32_t ops, modules, lines;
};

// Reports the names that are newer than `reported`, and updates it.
void write_names(struct batch *batch, struct names_reported *reported);
// Writes each row as an event. It sorts the table.
void write_counters(struct batch *batch, struct counter_table *counters);
void write_call_sample(struct batch *batch, const struct call_sample *sample);
void write_memory_level(struct batch *batch, uint8_t device, const struct memory_level *level);
// `now` is by clock_fast().
void write_calls_in_progress(struct batch *batch, const struct counter_file *file, uint64_t now);
void write_roles(struct batch *batch);
