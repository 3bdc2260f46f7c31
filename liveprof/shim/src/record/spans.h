// Times that Python code measured itself: spans, steps and functions.
#pragma once

#include "base/common.h"

// In the table of ops, their names are this byte, the kind, a colon and the name. No UTF-8 has it.
#define SPAN_MARK '\xff'

// The kind under which the program gives a span's time again, if that lay in one of the same name.
#define NESTED_SPAN "nested span"

uint16_t span_named(const char *kind, const char *name);
// `is_nested` says that it lay in another of the same name, whose time includes its own.
void span_add(uint16_t id, uint64_t duration, bool is_nested);
// Both at once.
void span_count(const char *kind, const char *name, uint64_t duration);
