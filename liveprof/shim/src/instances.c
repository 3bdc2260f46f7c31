#include "instances.h"

#include <stdio.h>
#include <string.h>

#include "modules.h"
#include "pages.h"

#define SLOT_BITS 16
#define SLOTS (1u << SLOT_BITS)
#define MAX_ENTRIES (SLOTS / 2)
#define VALUE_MASK UINT64_C(0xffff)

// Each is a hash above a value: of an object, its module; of a kind of sibling, their count.
static uint64_t *entries;
static uint32_t entries_used;

bool instances_init(void) {
    return (entries = pages_reserve(SLOTS * sizeof *entries));
}

void instances_forget(void) {
    pages_clear(entries, SLOTS * sizeof *entries);
    STORE(entries_used, 0);
}

// Adds it if it is new. NULL if there is no room.
static uint64_t *entry_for(uint16_t parent, uint16_t op, uint64_t object) {
    uint64_t key = hash_pair((uint64_t)parent << 16 | op, object) & ~VALUE_MASK;
    for (uint64_t slot = key >> (64 - SLOT_BITS);; slot = (slot + 1) % SLOTS) {
        if (UNLIKELY(!LOAD(entries[slot]))) {
            if (LOAD(entries_used) >= MAX_ENTRIES) return NULL;
            if (REPLACE(entries[slot], 0, key)) FETCH_ADD(entries_used, 1);
        }
        if ((LOAD(entries[slot]) & ~VALUE_MASK) == key) return &entries[slot];
    }
}

COLD static uint16_t name_next(uint16_t parent, const struct site *site) {
    uint64_t *siblings = entry_for(parent, site->op.id, 0);
    if (!siblings || (LOAD(*siblings) & VALUE_MASK) >= MAX_ENTRIES) return NO_NAME;
    unsigned number = (unsigned)(FETCH_ADD(*siblings, 1) & VALUE_MASK);
    const struct name *outer = names_get(&module_names, parent);
    char path[MAX_NAME_LENGTH];
    snprintf(path, sizeof path, "%s%s%s%u", outer ? outer->bytes : "", outer ? "." : "",
             site->label, number);
    return names_intern(&module_names, (struct text){path, strlen(path)}, 100);
}

uint16_t instance_named(uint16_t parent, uint64_t object, const struct site *site) {
    uint64_t *place = entry_for(parent, site->op.id, object);
    if (UNLIKELY(!place)) return NO_NAME;
    uint64_t entry = LOAD(*place);
    if (UNLIKELY(!(entry & VALUE_MASK))) REPLACE(*place, entry, entry | name_next(parent, site));
    return (uint16_t)LOAD(*place);
}
