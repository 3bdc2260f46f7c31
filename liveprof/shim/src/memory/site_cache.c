#include "memory/site_cache.h"

#include "base/names.h"

#define SLOT_BITS 12
// Each observation is a vote, and no single one decides. The first op that a sampling window sees
// can be the inner part of an op whose start it missed.
#define TRUSTED 4
#define CERTAIN 12

union entry {
    struct {
        uint32_t tag;
        uint16_t op;
        uint16_t votes;
    };
    uint64_t word;  // An entry is one word, so racing threads cannot tear it.
};

static uint64_t entries[1 << SLOT_BITS];

static uint64_t *entry_for(uint64_t site) {
    return &entries[site >> (64 - SLOT_BITS)];
}

static uint32_t tag_of(uint64_t site) {
    return (uint32_t)(site >> 20);
}

void site_cache_note(uint64_t site, uint16_t op) {
    union entry entry = {.word = LOAD(*entry_for(site))};
    if (entry.tag != tag_of(site)) entry = (union entry){{tag_of(site), op, TRUSTED}};
    else if (entry.op == op && entry.votes == CERTAIN) return;
    else if (entry.op == op) entry.votes++;
    else if (entry.votes > TRUSTED) entry.votes -= TRUSTED;
    else entry = (union entry){{entry.tag, op, 0}};
    STORE(*entry_for(site), entry.word);
}

uint16_t site_cache_op(uint64_t site) {
    union entry entry = {.word = LOAD(*entry_for(site))};
    return entry.tag == tag_of(site) && entry.votes >= TRUSTED ? entry.op : NO_NAME;
}
