#include "engines/instances.h"

#include <stdio.h>
#include <string.h>

#include "base/pages.h"
#include "record/modules.h"

// A tree of the names that have been given, indexed by their ids. The roots are NO_NAME's children.
// Nodes are only ever added, so hooks need no lock.
static struct instance {
    uint64_t object;  // The object that has this name now, or 0.
    uint32_t label_hash;
    uint16_t first_child, next_sibling;
} *instances;

bool instances_init(void) {
    return (instances = pages_reserve(MAX_MODULES * sizeof *instances));
}

void instances_forget(void) {
    pages_clear(instances, MAX_MODULES * sizeof *instances);
}

#define EACH_CHILD(child, parent)                                        \
    for (uint16_t child = ACQUIRE(instances[parent].first_child); child; \
         child = ACQUIRE(instances[child].next_sibling))

static uint32_t hash_label(const char *label) {
    uint64_t hash = 0;
    while (*label) hash = hash_pair(hash, (uint8_t)*label++);
    return (uint32_t)(hash >> 32);
}

static uint16_t intern_path(uint16_t parent, const char *label, unsigned number) {
    const struct name *outer = names_get(&module_names, parent);
    char path[MAX_NAME_LENGTH];
    int length = snprintf(path, sizeof path, "%s%s%s%u", outer ? outer->bytes : "",
                          outer ? "." : "", label, number);
    // Truncated paths could be equal, which would make a loop in the tree.
    if (length >= (int)sizeof path) return NO_NAME;
    return names_intern(&module_names, (struct text){path, (size_t)length});
}

// Gives the object the first free name with its label, or else a new one.
COLD static uint16_t take_name(uint16_t parent, uint64_t object, const char *label) {
    uint32_t label_hash = hash_label(label);
    unsigned number = 0;
    for (uint16_t *link = &instances[parent].first_child;;) {
        if (!ACQUIRE(*link)) {
            uint16_t added = intern_path(parent, label, number);
            if (added == NO_NAME) return NO_NAME;
            STORE(instances[added].label_hash, label_hash);
            CAS(*link, NO_NAME, added);
        }
        uint16_t id = ACQUIRE(*link);
        struct instance *each = &instances[id];
        if (LOAD(each->label_hash) == label_hash) {
            if (CAS(each->object, 0, object) || LOAD(each->object) == object) return id;
            number++;
        }
        link = &each->next_sibling;
    }
}

uint16_t instance_named(uint16_t parent, uint64_t object, const char *label) {
    EACH_CHILD (child, parent)
        if (LOAD(instances[child].object) == object) return child;
    return take_name(parent, object, label);
}

static void free_name(uint16_t id) {
    EACH_CHILD (child, id) free_name(child);
    RELEASE(instances[id].object, 0);
}

void instance_destroyed(uint64_t root) {
    EACH_CHILD (each, NO_NAME)
        if (LOAD(instances[each].object) == root) free_name(each);
}
