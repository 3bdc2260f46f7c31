// The functions that are hooked through the trampoline, as `FunctionHook` in `protocol/plan.py`
// describes them. A site never changes or goes, since a thread may be on its way into it.
#pragma once

#include "arch/x86_64/trampoline.h"
#include "record/ops.h"
#include "wire/unpacker.h"

#define MAX_LABEL 32
#define MAX_SITE_DTYPES 32

enum reading {
    READ_NOTHING,
    READ_ALLOCATION,
    READ_FREE,
    READ_FREE_BY_REFERENCE,
    READ_MEMORY_REPORT,
    READ_FAILURE_REPORT,
    READ_SHAPE,
    READ_SEARCH,
    READ_TOKENS,
    READ_NAME,
    READ_ORT_KERNEL,
    READ_TEAM,
    READ_STEP,
    READ_DESTRUCTION,
};

struct site {
    void *original;
    uint64_t address;
    enum reading reading;
    uint32_t argument, offset;
    struct op op;
    uint16_t engine, role;  // Among the names of ops.
    bool merges, has_modules, is_root, is_opaque, is_on_gpu;
    bool is_sampled;  // Layers and requests never are: they give the others their place.
    uint8_t dtypes[MAX_SITE_DTYPES];
    char label[MAX_LABEL];
};

struct site_set {
    uint64_t bits[MAX_SITES / 64];
};

static inline bool site_is_in(const struct site_set *set, size_t index) {
    return LOAD(set->bits[index / 64]) >> index % 64 & 1;
}

static inline bool is_of_allocator(enum reading reading) {
    return reading >= READ_ALLOCATION && reading <= READ_MEMORY_REPORT;
}

extern struct site sites[MAX_SITES];
extern struct site_set active_sites;

// Reads a plan's `functions`. Returns a problem, or NULL. Takes the dynamic loader's lock.
const char *sites_prepare(struct cursor functions, struct site_set *wanted);
// Returns a problem, or NULL.
const char *sites_apply(const struct site_set *wanted);

// Whether any of these that is not among those is an allocator's.
bool sites_count_memory(const struct site_set *these, const struct site_set *those);
// Puts the originals in the place of our stubs, in a copy of some memory.
void sites_hide(uintptr_t address, size_t size, uint8_t *copy);
