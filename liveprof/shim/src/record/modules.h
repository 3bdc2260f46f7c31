// Recognises the program's modules: by the object whose method is running, or else by a parameter
// that an op has taken.
#pragma once

#include "base/names.h"
#include "wire/batch.h"
#include "wire/unpacker.h"

#define MAX_MODULES 32768
#define MAX_MODULE_PLACES 131072

extern struct names module_names;

// The key by which a module is found. For the module itself, that is its object, its type and 0.
// For a parameter, it is the storage, that storage's data and the offset in it. So a transposed or
// reshaped view has the same key as its parameter.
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

// Any thread may call this. Returns NO_NAME if no module has this place.
uint16_t module_at(struct module_place place);
bool modules_are_known(void);

// Any thread may call this, when an outermost module with no name is being called.
void modules_note_unnamed(uint64_t object);
// Packs the latest of those modules, for the viewer to look at. The addresses may be stale.
void modules_pack_unnamed(struct packer *out);

// Writes the names with an id above `reported`. See batch_new_names().
uint32_t modules_write_names(struct batch *batch, uint32_t reported);
