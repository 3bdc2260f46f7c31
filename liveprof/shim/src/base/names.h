// Gives byte strings small ids, from any thread and without a lock. Ids last as long as the
// process, so that they stay valid in calls that are in flight while viewers come and go.
#pragma once

#include "base/common.h"

#define NO_NAME 0
#define MAX_NAME_LENGTH 1024
#define MAX_ARENA_BLOCKS 20
#define NAMES_PER_QUOTA 4000

struct name {
    uint16_t length;
    uint16_t group;  // The same text in another group is another name.
    char bytes[];    // A NUL follows the last byte.
};

struct names {
    uint32_t capacity;
    uint32_t issued;
    size_t arena_used;
    size_t arena_size;
    void *arena[MAX_ARENA_BLOCKS];  // Each is reserved when it is first needed.
    struct name **by_id;
    uint16_t *by_hash;  // Twice the capacity, so that probing always meets an empty slot.
    void (*on_new)(uint32_t id, const struct name *name);  // May be NULL.
};

// How much of its quota one kind of name has used, in a table that holds several kinds.
struct name_quota {
    uint32_t names;
    size_t bytes;
};

// `capacity` is a power of two, at most 32768.
bool names_init(struct names *names, uint32_t capacity);

// Returns NO_NAME if the name is new and the table is full.
uint16_t names_intern(struct names *names, struct text text);
// Also returns NO_NAME if the name is new and its quota is used up. The quota may be NULL.
uint16_t names_intern_in(struct names *names, uint16_t group, struct text text,
                         struct name_quota *quota);

// Returns NULL for an id that is not issued, or whose name another thread is still writing.
const struct name *names_get(const struct names *names, uint32_t id);

static inline struct text name_text(const struct name *name) {
    return (struct text){name->bytes, name->length};
}
