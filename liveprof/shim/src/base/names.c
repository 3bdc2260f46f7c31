#include "base/names.h"

#include <string.h>

#include "base/pages.h"

#define ARENA_BYTES_PER_NAME 160
#define BLOCK_SIZE (32768 * ARENA_BYTES_PER_NAME / MAX_ARENA_BLOCKS)
#define BLOCK_OVERHANG MIN_PAGE_BYTES  // For a name that starts at the end of its block.

bool names_init(struct names *names, uint32_t capacity) {
    names->capacity = capacity;
    names->arena_size = (size_t)capacity * ARENA_BYTES_PER_NAME;
    names->by_id = pages_reserve(capacity * sizeof *names->by_id);
    names->by_hash = pages_reserve(2 * capacity * sizeof *names->by_hash);
    return names->by_id && names->by_hash;
}

const struct name *names_get(const struct names *names, uint32_t id) {
    return id < names->capacity ? ACQUIRE(names->by_id[id]) : NULL;
}

static uint32_t hash_text(struct text text) {
    uint64_t hash = text.length;
    for (size_t offset = 0; offset < text.length; offset += sizeof(uint64_t)) {
        uint64_t word = 0;
        size_t left = text.length - offset;
        memcpy(&word, text.bytes + offset, left < sizeof word ? left : sizeof word);
        hash = hash_pair(hash, word);
    }
    return (uint32_t)(hash >> 32);
}

static bool take_from(struct name_quota *quota, size_t size) {
    if (LOAD(quota->names) >= NAMES_PER_QUOTA ||
        LOAD(quota->bytes) >= NAMES_PER_QUOTA * ARENA_BYTES_PER_NAME)
        return false;
    FETCH_ADD(quota->names, 1);
    FETCH_ADD(quota->bytes, size);
    return true;
}

static uint16_t store(struct names *names, uint16_t group, struct text text,
                      struct name_quota *quota) {
    if (LOAD(names->issued) + 1 >= names->capacity) return NO_NAME;
    if (LOAD(names->arena_used) >= names->arena_size) return NO_NAME;

    size_t alignment = _Alignof(struct name);
    size_t size = (sizeof(struct name) + text.length + alignment) & ~(alignment - 1);
    if (quota && !take_from(quota, size)) return NO_NAME;
    size_t offset = FETCH_ADD(names->arena_used, size);
    if (offset + size > names->arena_size) return NO_NAME;
    char *block =
        pages_reserve_once(&names->arena[offset / BLOCK_SIZE], BLOCK_SIZE + BLOCK_OVERHANG);
    if (!block) return NO_NAME;
    uint32_t id = FETCH_ADD(names->issued, 1) + 1;
    if (id >= names->capacity) return NO_NAME;

    struct name *name = (void *)(block + offset % BLOCK_SIZE);
    name->length = (uint16_t)text.length;
    name->group = group;
    memcpy(name->bytes, text.bytes, text.length);
    RELEASE(names->by_id[id], name);
    if (names->on_new) names->on_new(id, name);
    return (uint16_t)id;
}

uint16_t names_intern(struct names *names, struct text text) {
    return names_intern_in(names, 0, text, NULL);
}

uint16_t names_intern_in(struct names *names, uint16_t group, struct text text,
                         struct name_quota *quota) {
    if (text.length > MAX_NAME_LENGTH) text.length = MAX_NAME_LENGTH;
    uint32_t mask = 2 * names->capacity - 1;
    uint16_t stored = NO_NAME;
    for (uint32_t slot = hash_text(text) & mask;; slot = (slot + 1) & mask) {
        if (ACQUIRE(names->by_hash[slot]) == NO_NAME) {
            if (stored == NO_NAME) stored = store(names, group, text, quota);
            // The loser of a race for one name wastes its id and takes the winner's.
            if (stored == NO_NAME || CAS(names->by_hash[slot], NO_NAME, stored)) return stored;
        }
        uint16_t id = ACQUIRE(names->by_hash[slot]);
        const struct name *name = names_get(names, id);
        if (name->group == group && name->length == text.length &&
            memcmp(name->bytes, text.bytes, text.length) == 0)
            return id;
    }
}
