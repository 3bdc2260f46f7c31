// The loaded libraries, each known by the address where it starts.
//
// This avoids dl_iterate_phdr(). A child forked while we held its lock would hang at its first
// exception.
#pragma once

#include <link.h>

#include "base/common.h"

struct library {
    void *handle;
    uintptr_t start, bias;
    const Elf64_Phdr *segments, *segments_end;
};

// Takes the dynamic loader's lock. The library cannot be unloaded until it is closed.
bool library_open(struct library *library, uintptr_t start);
// The same for the library that this address lies in.
bool library_open_around(struct library *library, const void *address);
void library_close(struct library *library);

bool library_has(const struct library *library, uintptr_t address);
// Whether the address is that of an aligned pointer in the library's writable data.
bool library_has_slot(const struct library *library, uintptr_t address);

// Copies the parts of this range that lie in the library, and leaves the rest of `out` alone.
void library_read(const struct library *library, uintptr_t address, size_t size, uint8_t *out);
