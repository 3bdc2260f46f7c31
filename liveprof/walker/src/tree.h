// The tree of paths, and what is charged to its nodes.
#pragma once

#include "walk.h"

#define NOBODY 0
#define HOST 0

// A stretch of memory that holds data, such as a tensor's storage. Blocks may overlap.
struct block {
    uint64_t start, size;
    uint32_t node;
    uint16_t device;
    uint8_t kind;
};

bool tree_begin(void);
void tree_end(void);

// Returns the parent if there is no room.
uint32_t tree_add(uint32_t parent, uint64_t object, enum link link, uint64_t label);
// The pointer is valid until the next node is added.
struct node *tree_node(uint32_t node);

void tree_charge_block(struct block block);
// For memory that the allocator has free. Blocks that turn out to lie in it keep their pages.
void tree_charge_free(uint64_t start, uint64_t size);
// For one allocation of the interpreter's.
void tree_charge_python(uint32_t node, uint64_t address, uint64_t size);

// Counts each byte of the blocks once, and folds the small nodes into their parents.
const struct result *tree_finish(void);
