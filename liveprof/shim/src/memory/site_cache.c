#include "memory/site_cache.h"

#include "base/names.h"

#define SLOT_BITS 12
#define OP_MASK UINT64_C(0xffff)

// An entry is a hash of the site above an op. It is one word, so racing threads cannot tear it.
static uint64_t entries[1 << SLOT_BITS];

static uint64_t site_in(const struct call *root) {
    return hash_pair(root->signature, root->op) & ~OP_MASK;
}

void site_cache_note(const struct call *root, uint16_t op) {
    uint64_t site = site_in(root);
    STORE(entries[site >> (64 - SLOT_BITS)], site | op);
}

uint16_t site_cache_op(const struct call *root) {
    uint64_t site = site_in(root), entry = LOAD(entries[site >> (64 - SLOT_BITS)]);
    return (entry & ~OP_MASK) == site ? (uint16_t)entry : NO_NAME;
}
