// The target's memory: what the kernel says of each page, its content, and which objects are
// marked.
//
// Only resident pages are read. Reading any other would make the kernel fetch it for the target.
#pragma once

#include "walk.h"

#define PAGE 4096

enum page_flag {
    PAGE_READABLE = 1,
    PAGE_COUNTS = 2,  // It is resident, and charged to this process.
    PAGE_CONSTANT = 4,
    PAGE_FILE = 8,
    PAGE_SHARED = 16,
    PAGE_SWAPPED = 32,
    PAGE_IN_BLOCK = 64,  // All of it belongs to one block, so it holds no objects.
};

bool pages_begin(void);
void pages_end(void);

// Whether all of this was mapped as the walk began. A stale size seldom is.
bool is_mapped(uint64_t start, uint64_t size);
uint8_t page_flags(uint64_t address);
void page_note_in_block(uint64_t address);
// Returns NULL if it cannot be read. The words are valid until the next read.
const uint64_t *page_words(uint64_t address);
// Makes later reads fetch their pages again.
void pages_refresh(void);

// These give 0 for an address that cannot be read. A number lies within one aligned word.
uint64_t word_at(uint64_t address);
uint64_t number_at(uint64_t address, unsigned bytes);

// Returns true only the first time for each address in a readable page.
bool mark(uint64_t address);
bool is_marked(uint64_t address);
