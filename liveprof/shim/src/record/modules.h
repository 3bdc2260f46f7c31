// Recognises the program's modules: by the object whose method is running, or else by a parameter
// that an op has taken.
#pragma once

#include "base/names.h"
#include "wire/packer.h"

#define MAX_MODULES 32768
#define MAX_MODULE_PLACES 131072

extern struct names module_names;

// For a module: its object, its type, and zero. For a tensor: its storage, that storage's data, and
// its offset in it, so that a transposed or reshaped view has its parameter's place.
struct module_place {
    uint64_t object;
    uint64_t detail;
    uint64_t offset;
};

bool modules_init(void);
void modules_clear(void);
void modules_add(struct module_place place, struct text module);

// From any thread. NO_NAME if the place is no module's.
uint16_t module_at(struct module_place place);
bool modules_are_known(void);

// From any thread: a module that has no name is being called, inside no other.
void modules_note_unnamed(uint64_t object);
// The latest of those, for the viewer to look at. They are only addresses, and may be stale.
void modules_pack_unnamed(struct packer *out);
