// Reads a loaded library's dynamic section: what it needs, and the slots that it calls through.
#pragma once

#include <link.h>

#include "base/common.h"

// A search among the slots of one library.
struct imports {
    const struct link_map *library;
    const char *prefix;
    size_t prefix_length;
    uint32_t kind;
    size_t next;
    const char *symbol;  // That of the latest slot, or NULL before the first.
};

// `library` is a handle from dlopen(). For one symbol alone, include its NUL in the prefix.
struct imports imports_of(void *library, const char *prefix, size_t prefix_length);
// Returns the next slot whose symbol has the prefix, or NULL.
void **imports_next(struct imports *imports);

bool library_needs(void *library, const char *soname);
