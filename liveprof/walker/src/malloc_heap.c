#include "malloc_heap.h"

#include "pages.h"
#include "tensors.h"
#include "tree.h"

#define BINS 127
#define TRIES_OF_A_BIN 3
#define SIZE_FLAGS 15
#define MAX_SEARCHED_PAGES (1 << 17)

// The words of a chunk. A bin has only the last two, but is addressed as if it were a chunk.
enum { CHUNK_SIZE = 1, CHUNK_NEXT, CHUNK_PREVIOUS };

uint64_t malloc_size_of(uint64_t address) {
    return word_at(address - WORD) & ~(uint64_t)SIZE_FLAGS;
}

static void charge_free(uint64_t chunk) {
    // A chunk's first word still belongs to the one before it.
    uint64_t start = chunk + CHUNK_SIZE * WORD;
    if (mark(chunk)) tree_charge_free(start, malloc_size_of(start + WORD));
}

// Returns false at a chunk that does not point back, since that has been taken meanwhile.
static bool charge_bin(uint64_t bin, int onward, int back) {
    for (uint64_t previous = bin, chunk; walk_has_time(); previous = chunk) {
        chunk = word_at(previous + onward * WORD);
        if (chunk == bin) break;
        if (word_at(chunk + back * WORD) != previous) return false;
        charge_free(chunk);
    }
    return true;
}

void malloc_charge_free_chunks(uint64_t bins) {
    charge_free(word_at(bins - 2 * WORD));  // The top chunk is in no bin.
    for (uint64_t index = 0; index < BINS; index++) {
        uint64_t bin = bins + (2 * index - CHUNK_NEXT) * WORD;
        for (int tries = 0; tries < TRIES_OF_A_BIN; tries++) {
            if (charge_bin(bin, CHUNK_NEXT, CHUNK_PREVIOUS)) break;
            if (charge_bin(bin, CHUNK_PREVIOUS, CHUNK_NEXT)) break;
            pages_refresh();
        }
    }
}

void malloc_charge_stray_storages_in(uint32_t node, uint64_t page) {
    const uint64_t *words = page_words(page);
    bool has_any = false;
    for (size_t i = 0; words && i < PAGE / WORD; i += 2) {
        // Its count of references follows the vtable.
        bool is_storage = words[i] == request->torch.storage_vtable && (uint32_t)words[i + 1];
        if (!is_storage || is_marked(page + i * WORD)) continue;
        storage_visit(page + i * WORD, (struct place){node, KIND_OTHER_TENSORS, true});
        words = page_words(page);
        has_any = true;
    }
    if (has_any) request->on_stray_tensors(page);
}

void malloc_charge_stray_storages(uint32_t node) {
    const uint8_t wanted = PAGE_READABLE | PAGE_COUNTS;
    uint64_t pages_left = request->torch.storage_vtable ? MAX_SEARCHED_PAGES : 0;
    for (uint64_t i = 0; i < request->region_count; i++) {
        const struct region *region = &request->regions[i];
        if (region->use != USE_MALLOC) continue;
        for (uint64_t page = region->start; page < region->end && pages_left; page += PAGE) {
            if ((page_flags(page) & (wanted | PAGE_IN_BLOCK)) != wanted) continue;
            if (!walk_has_time()) return;
            malloc_charge_stray_storages_in(node, page);
            pages_left--;
        }
    }
}
