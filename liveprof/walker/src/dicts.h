// Dicts, and the attributes of instances, which are kept in much the same way.
#pragma once

#include "frontier.h"
#include "types.h"

// These charge the table of entries, but not the object itself.
void dict_visit(uint64_t dictionary, struct place place, enum link link);
void attributes_visit(uint64_t object, const struct type *type, struct place place);

// Whether this is a str with this text, which must be ASCII.
bool is_name(uint64_t string, const char *text);
