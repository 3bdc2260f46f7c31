// Counts stretches of time that were measured elsewhere: spans, steps and Python functions.
#pragma once

#include "record/ops.h"

uint16_t span_named(enum span_kind kind, const char *name);
// Shows a span in the thread's status, until one of its id and its length is added.
void span_begin(uint16_t id);
// `is_nested` says that it lay inside another span of the same name, whose time includes its own.
void span_add(uint16_t id, uint64_t duration, bool is_nested);

// How a call of a Python function went.
struct outcome {
    bool has_raised;
    uint64_t awaiting;  // The time for which it was suspended.
};

void span_add_call(uint16_t id, uint64_t duration, bool is_nested, struct outcome outcome);

// Looks the name up and adds a span that is not known to be nested.
void span_count(enum span_kind kind, const char *name, uint64_t duration);
// Says that a USER_SPAN which has just been counted was nested.
void span_count_nested(const char *name, uint64_t duration);

// Tells the sampler of a time in which a GPU was idle, as a span with no name whose tid is the
// GPU's number. The caller holds a thread buffer.
void span_list_idle_gap(uint32_t ordinal, uint64_t start, uint64_t duration);
