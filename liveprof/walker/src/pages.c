#include "pages.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXTENT_PAGES 512
#define EXTENT (EXTENT_PAGES * PAGE)
#define EXTENT_TABLE_BITS 20
#define MAX_EXTENTS (1 << (EXTENT_TABLE_BITS - 1))
#define CACHED_PAGES 8192
#define GRAIN 16  // No two objects begin within so many bytes.

// The bits of an entry of /proc/PID/pagemap.
#define IS_PRESENT (UINT64_C(1) << 63)
#define IS_SWAPPED (UINT64_C(1) << 62)
#define IS_FILE (UINT64_C(1) << 61)
#define IS_EXCLUSIVE (UINT64_C(1) << 56)

// An aligned stretch of the address space, which the kernel is asked about at once.
struct extent {
    uint64_t start;
    uint8_t *marks;
    uint8_t flags[EXTENT_PAGES];
};

static struct extent **extent_table, *latest;
static ARRAY_OF(struct extent *) extents;
static struct {
    uint64_t starts[CACHED_PAGES];
    uint64_t words[CACHED_PAGES][PAGE / WORD];
} *cache;

bool pages_begin(void) {
    extent_table = calloc(1 << EXTENT_TABLE_BITS, sizeof *extent_table);
    cache = calloc(1, sizeof *cache);
    return extent_table && cache;
}

void pages_end(void) {
    for (size_t i = 0; i < extents.count; i++) {
        free(extents.items[i]->marks);
        free(extents.items[i]);
    }
    CLEAR(extents);
    free(extent_table);
    free(cache);
    extent_table = NULL;
    latest = NULL;
    cache = NULL;
}

static const struct region *first_region_ending_after(uint64_t address) {
    size_t low = 0, high = request->region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (request->regions[middle].end <= address) low = middle + 1;
        else high = middle;
    }
    return &request->regions[low];
}

bool is_mapped(uint64_t start, uint64_t size) {
    const struct region *region = first_region_ending_after(start);
    for (; region < request->regions + request->region_count && region->start <= start; region++) {
        if (size <= region->end - start) return true;
        size -= region->end - start;
        start = region->end;
    }
    return false;
}

static uint8_t flags_from(uint64_t entry, enum region_use use) {
    if (!(entry & IS_PRESENT) && use == USE_SHARED) return PAGE_SHARED;
    if (!(entry & IS_PRESENT)) return entry & IS_SWAPPED && use <= USE_MALLOC ? PAGE_SWAPPED : 0;
    bool counts = !request->counts_only_copies || entry & IS_EXCLUSIVE;
    uint8_t flags = counts ? PAGE_COUNTS : 0;
    if (use <= USE_CONSTANTS) flags |= PAGE_READABLE;
    if (use == USE_CONSTANTS) flags |= PAGE_CONSTANT;
    if (use == USE_SHARED) return flags | PAGE_SHARED;
    return entry & IS_FILE ? flags | PAGE_FILE : flags;
}

static void ask_kernel(struct extent *extent, const struct region *region) {
    uint64_t entries[EXTENT_PAGES], kernel_page = (uint64_t)getpagesize();
    size_t count = EXTENT / kernel_page;
    off_t offset = (off_t)(extent->start / kernel_page * WORD);
    if (pread((int)request->pagemap, entries, count * WORD, offset) != (ssize_t)(count * WORD))
        for (size_t i = 0; i < count; i++) entries[i] = IS_PRESENT | IS_EXCLUSIVE;

    const struct region *end = request->regions + request->region_count;
    for (uint64_t page = 0; page < EXTENT_PAGES; page++) {
        uint64_t address = extent->start + page * PAGE;
        while (region < end && region->end <= address) region++;
        if (region < end && region->start <= address)
            extent->flags[page] = flags_from(entries[page * PAGE / kernel_page], region->use);
    }
}

static struct extent *new_extent(uint64_t start) {
    const struct region *region = first_region_ending_after(start);
    if (region == request->regions + request->region_count || region->start >= start + EXTENT)
        return NULL;
    struct extent *extent = calloc(1, sizeof *extent);
    if (!extent || !APPEND(extents, extent, MAX_EXTENTS)) {
        free(extent);
        return NULL;
    }
    extent->start = start;
    ask_kernel(extent, region);
    return extent;
}

// Returns NULL where nothing is mapped.
static struct extent *extent_of(uint64_t address) {
    uint64_t start = address - address % EXTENT;
    if (latest && latest->start == start) return latest;
    uint64_t slot = hash_of(start, EXTENT_TABLE_BITS);
    while (extent_table[slot] && extent_table[slot]->start != start)
        slot = (slot + 1) % (1 << EXTENT_TABLE_BITS);
    struct extent *extent = extent_table[slot] ?: new_extent(start);
    if (extent) latest = extent_table[slot] = extent;
    return extent;
}

uint8_t page_flags(uint64_t address) {
    if (address < PAGE) return 0;
    const struct extent *extent = extent_of(address);
    return extent ? extent->flags[address % EXTENT / PAGE] : 0;
}

void page_note_in_block(uint64_t address) {
    struct extent *extent = extent_of(address);
    if (extent) extent->flags[address % EXTENT / PAGE] |= PAGE_IN_BLOCK;
}

const uint64_t *page_words(uint64_t address) {
    uint64_t start = address - address % PAGE, slot = address / PAGE % CACHED_PAGES;
    if (start && cache->starts[slot] == start) return cache->words[slot];
    uint8_t flags = page_flags(address);
    if (flags & PAGE_SWAPPED) flaws |= FLAW_SWAP;
    if (!(flags & PAGE_READABLE)) return NULL;
    bool is_read = pread((int)request->memory, cache->words[slot], PAGE, (off_t)start) == PAGE;
    cache->starts[slot] = is_read ? start : 0;
    return is_read ? cache->words[slot] : NULL;
}

void pages_refresh(void) {
    memset(cache->starts, 0, sizeof cache->starts);
}

uint64_t word_at(uint64_t address) {
    const uint64_t *words = page_words(address);
    return words ? words[address % PAGE / WORD] : 0;
}

uint64_t number_at(uint64_t address, unsigned bytes) {
    return word_at(address) >> address % WORD * 8 & ((UINT64_C(1) << 8 * bytes) - 1);
}

bool is_marked(uint64_t address) {
    const struct extent *extent = extent_of(address);
    uint64_t grain = address % EXTENT / GRAIN;
    return extent && extent->marks && extent->marks[grain / 8] & 1 << grain % 8;
}

bool mark(uint64_t address) {
    if (!(page_flags(address) & PAGE_READABLE) || is_marked(address)) return false;
    struct extent *extent = extent_of(address);
    if (!extent->marks && !(extent->marks = calloc(EXTENT / GRAIN / 8, 1))) return false;
    uint64_t grain = address % EXTENT / GRAIN;
    extent->marks[grain / 8] |= (uint8_t)(1 << grain % 8);
    return true;
}
