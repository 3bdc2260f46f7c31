#include "record/modules.h"

#include "base/pages.h"
#include "record/counter_file.h"

#define SLOT_BITS 18
#define SLOTS (1u << SLOT_BITS)
#define UNNAMED_BITS 8
#define MODULE_MASK UINT64_C(0xffff)
_Static_assert(SLOTS >= 2 * MAX_MODULE_PLACES, "probing must meet an empty slot");

struct names module_names;

// Each entry is one word, so hooks can read during an update. It holds a hash of the place, and in
// its low bits the module's id.
static uint64_t *entries;
static uint32_t entries_used;
static uint64_t unnamed[1 << UNNAMED_BITS];

static void write_module_name(struct batch *batch, uint32_t id, const struct name *name) {
    batch_event(batch, "module_name", 2);
    pack_uint(batch->out, id);
    pack_text(batch->out, name_text(name));
}

static void log_module_name(uint32_t id, const struct name *name) {
    counter_file_log_name(write_module_name, id, name);
}

bool modules_init(void) {
    module_names.on_new = log_module_name;
    entries = pages_reserve(SLOTS * sizeof *entries);
    return entries && names_init(&module_names, MAX_MODULES);
}

void modules_clear(void) {
    STORE(entries_used, 0);
    pages_clear(entries, SLOTS * sizeof *entries);
}

bool modules_are_known(void) {
    return LOAD(entries_used);
}

static uint64_t fingerprint_of(struct module_place place) {
    return hash_pair(hash_pair(place.object, place.detail), place.offset) & ~MODULE_MASK;
}

// The entry for a fingerprint, or the empty one where it belongs.
static uint64_t *entry_for(uint64_t fingerprint) {
    for (uint64_t slot = fingerprint >> (64 - SLOT_BITS);; slot = (slot + 1) % SLOTS) {
        uint64_t entry = LOAD(entries[slot]);
        if (!entry || (entry & ~MODULE_MASK) == fingerprint) return &entries[slot];
    }
}

static void add_place(struct module_place place, struct text module) {
    uint16_t id = names_intern(&module_names, module);
    if (id == NO_NAME || entries_used == MAX_MODULE_PLACES) return;
    uint64_t fingerprint = fingerprint_of(place);
    STORE(*entry_for(fingerprint), fingerprint | id);
    STORE(entries_used, entries_used + 1);
}

uint16_t module_at(struct module_place place) {
    uint64_t fingerprint = fingerprint_of(place);
    uint64_t entry = LOAD(*entry_for(fingerprint));
    return (entry & ~MODULE_MASK) == fingerprint ? (uint16_t)entry : NO_NAME;
}

void modules_note_unnamed(uint64_t object) {
    STORE(unnamed[fib_hash(object) >> (64 - UNNAMED_BITS)], object);
}

void modules_pack_unnamed(struct packer *out) {
    struct open_array array = pack_array_begin(out);
    for (size_t i = 0; i < LENGTH(unnamed); i++) {
        uint64_t object = LOAD(unnamed[i]);
        if (object) pack_uint(out, object);
        array.count += object != 0;
    }
    pack_array_end(out, array);
}

void modules_load(struct cursor plan) {
    struct cursor places = unpack_key(plan, "modules");
    if (!is_present(places)) return;
    modules_clear();
    struct cursor row, column;
    for (uint32_t left = unpack_array(places, MAX_MODULE_PLACES, &row); left; left--) {
        unpack_array(unpack_next(&row), UINT32_MAX, &column);
        struct module_place place;
        place.object = unpack_uint(unpack_next(&column), UINT64_MAX);
        place.detail = unpack_uint(unpack_next(&column), UINT64_MAX);
        place.offset = unpack_uint(unpack_next(&column), UINT64_MAX);
        struct text module = unpack_text(unpack_next(&column));
        if (*plan.failed) return;
        add_place(place, module);
    }
}

uint32_t modules_write_names(struct batch *batch, uint32_t reported) {
    return batch_new_names(batch, &module_names, reported, write_module_name);
}
