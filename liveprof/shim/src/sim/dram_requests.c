#include "sim/dram_requests.h"

#include "base/pages.h"

#define CHAIN_BITS 16
#define MAX_IN_FLIGHT 262144

// Each chain is a queue. Entries that are given back are used again first, to touch few pages.
static struct {
    struct {
        uint32_t first, last;
    } chains[1 << CHAIN_BITS];
    struct entry {
        struct request request;
        uint32_t next;
    } entries[1 + MAX_IN_FLIGHT];
} *table;
static uint32_t entries_used, first_free;

bool dram_requests_init(void) {
    return (table = pages_reserve(sizeof *table));
}

static size_t chain_of(uint64_t address, bool is_write) {
    return hash_pair(address, is_write) >> (64 - CHAIN_BITS);
}

bool dram_request_add(struct request request) {
    if (!first_free && entries_used == MAX_IN_FLIGHT) return false;
    uint32_t index = first_free ?: ++entries_used;
    if (first_free) first_free = table->entries[index].next;
    table->entries[index] = (struct entry){request, 0};
    __auto_type chain = &table->chains[chain_of(request.address, request.is_write)];
    *(chain->first ? &table->entries[chain->last].next : &chain->first) = index;
    chain->last = index;
    return true;
}

struct request dram_request_take(uint64_t address, bool is_write) {
    __auto_type chain = &table->chains[chain_of(address, is_write)];
    for (uint32_t before = 0, index = chain->first; index;) {
        struct entry *entry = &table->entries[index];
        if (entry->request.address != address || entry->request.is_write != is_write) {
            before = index;
            index = entry->next;
            continue;
        }
        *(before ? &table->entries[before].next : &chain->first) = entry->next;
        if (chain->last == index) chain->last = before;
        entry->next = first_free;
        first_free = index;
        return entry->request;
    }
    return (struct request){.address = address, .is_write = is_write};
}
