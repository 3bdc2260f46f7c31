// Recognises the program's modules: by the object whose method is running, or else by a parameter
// that an op has taken.
#pragma once

#include "base/names.h"
#include "wire/batch.h"
#include "wire/unpacker.h"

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
// Replaces the table of modules, if the plan has one. Its entries are facts about the process and
// the same for every subscriber, so the newest list wins.
void modules_load(struct cursor plan);

// From any thread. NO_NAME if the place is no module's.
uint16_t module_at(struct module_place place);
bool modules_are_known(void);

// From any thread: a module that has no name is being called, inside no other.
void modules_note_unnamed(uint64_t object);
// The latest of those, for the viewer to look at. They are only addresses, and may be stale.
void modules_pack_unnamed(struct packer *out);

// Writes the names with an id above `reported`. See batch_new_names().
uint32_t modules_write_names(struct batch *batch, uint32_t reported);
