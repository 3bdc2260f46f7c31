// Times that Python code measured itself: spans, steps and functions.
#pragma once

#include "common.h"

// In the table of ops, their names are this byte, the kind, a colon and the name. No UTF-8 has it.
#define SPAN_MARK '\xff'

// NO_NAME if there is no room for another.
uint16_t span_named(const char *kind, const char *name);
void span_add(uint16_t id, uint64_t duration);
// Both at once.
void span_count(const char *kind, const char *name, uint64_t duration);
