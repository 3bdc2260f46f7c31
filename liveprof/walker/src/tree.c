#include "tree.h"

#include <stdlib.h>

#include "pages.h"

#define MAX_NODES (1 << 20)
#define MAX_BLOCKS (1 << 23)
#define MAX_CHARGES (1 << 20)
#define MAX_BLOCK_SIZE (UINT64_C(1) << 42)  // A larger size has been read from a freed object.
#define ALIGNMENT 16
#define LARGEST_POOLED 512  // A larger object comes from malloc, which adds a word.

static ARRAY_OF(struct node) nodes;
static ARRAY_OF(struct block) blocks, distinct_blocks, free_blocks;
static ARRAY_OF(struct charge) charges;

// What tree_finish() works out for each node.
static struct folding {
    uint64_t size;         // With its descendants.
    uint32_t heir;         // The node of the result that stands for it.
    uint32_t last_charge;  // Indexed by heir. Charges are numbered from 1.
} *foldings;

bool tree_begin(void) {
    return APPEND(nodes, (struct node){0}, MAX_NODES);
}

void tree_end(void) {
    CLEAR(nodes);
    CLEAR(blocks);
    CLEAR(distinct_blocks);
    CLEAR(free_blocks);
    CLEAR(charges);
}

uint32_t tree_add(uint32_t parent, uint64_t object, enum link link, uint64_t label) {
    struct node node = {
        .object = object,
        .label = label,
        .least_size = nodes.items[parent].least_size,
        .parent = parent,
        .link = link,
        .depth = nodes.items[parent].depth + 1,
    };
    return APPEND(nodes, node, MAX_NODES) ? (uint32_t)nodes.count - 1 : parent;
}

struct node *tree_node(uint32_t node) {
    return &nodes.items[node];
}

void tree_charge_block(struct block block) {
    if (!block.start || !block.size || block.size > MAX_BLOCK_SIZE) return;
    if (block.device == HOST && !is_mapped(block.start, block.size)) return;
    if (!APPEND(blocks, block, MAX_BLOCKS) || block.device != HOST) return;
    uint64_t page = (block.start + PAGE - 1) / PAGE * PAGE;
    for (; page + PAGE <= block.start + block.size && walk_has_time(); page += PAGE)
        page_note_in_block(page);
}

void tree_charge_free(uint64_t start, uint64_t size) {
    struct block block = {start, size, NOBODY, HOST, KIND_ALLOCATOR_CACHE};
    if (is_mapped(start, size)) (void)APPEND(free_blocks, block, MAX_BLOCKS);
}

void tree_charge_python(uint32_t node, uint64_t address, uint64_t size) {
    if (size >= 4 * PAGE) {
        tree_charge_block((struct block){address, size, node, HOST, KIND_PYTHON});
        return;
    }
    size += size > LARGEST_POOLED ? WORD : 0;
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    nodes.items[node].python_size += size;
    if ((page_flags(address) & (PAGE_COUNTS | PAGE_FILE)) == PAGE_COUNTS)
        nodes.items[node].python_resident += size;
}

#define ORDER(one, other) ((one) > (other) ? 1 : -((one) < (other)))

static int in_address_order(const void *left, const void *right) {
    const struct block *one = left, *other = right;
    return ORDER(one->device, other->device)  ?: ORDER(one->start, other->start)
           ?: ORDER(other->size, one->size) ?: ORDER(one->kind, other->kind)
           ?: ORDER(one->node, other->node);
}

static uint64_t end_of(struct block block) {
    return block.start + block.size;
}

static struct block part_of(struct block block, uint64_t from, uint64_t to) {
    to = smaller(to, end_of(block));
    if (from > block.start) block.start = from;
    block.size = to > block.start ? to - block.start : 0;
    return block;
}

// A checkpoint that is mapped, or a flat buffer, is one block with the model's tensors inside.
static bool is_carved_out(struct block inner, struct block outer) {
    bool is_models = inner.kind <= KIND_OPTIMIZER && inner.kind < outer.kind;
    return is_models || (nodes.items[outer.node].link == LINK_ROOT && inner.node != outer.node);
}

static void keep(struct block block) {
    if (block.size) (void)APPEND(distinct_blocks, block, 2 * MAX_BLOCKS);
}

static void cut_overlaps(void) {
    if (blocks.count) qsort(blocks.items, blocks.count, sizeof *blocks.items, in_address_order);
    struct block outer = {0};  // All before its start has been given out.
    for (size_t i = 0; i < blocks.count; i++) {
        struct block next = blocks.items[i];
        if (next.device != outer.device) {
            keep(outer);
            outer = next;
        } else if (next.start < end_of(outer) && is_carved_out(next, outer)) {
            keep(part_of(outer, 0, next.start));
            keep(part_of(next, outer.start, UINT64_MAX));
            outer = part_of(outer, end_of(next), UINT64_MAX);
        } else if (end_of(next) > end_of(outer)) {
            keep(outer);
            outer = part_of(next, end_of(outer), UINT64_MAX);
        }
    }
    keep(outer);
}

static void add_up_sizes(void) {
    for (size_t i = 0; i < distinct_blocks.count; i++)
        foldings[distinct_blocks.items[i].node].size += distinct_blocks.items[i].size;
    for (size_t i = nodes.count - 1; i > NOBODY; i--) {
        foldings[i].size += nodes.items[i].python_size + nodes.items[i].native_size;
        foldings[nodes.items[i].parent].size += foldings[i].size;
    }
}

static void fold_small_nodes(void) {
    uint32_t kept = 1;
    for (size_t i = 1; i < nodes.count; i++) {
        struct node node = nodes.items[i];
        node.parent = foldings[node.parent].heir;
        if (foldings[i].size >= node.least_size) {
            foldings[i].heir = kept;
            nodes.items[kept++] = node;
            continue;
        }
        struct node *heir = &nodes.items[foldings[i].heir = node.parent];
        heir->objects += node.objects;
        heir->graph_nodes += node.graph_nodes;
        heir->python_size += node.python_size;
        heir->python_resident += node.python_resident;
        heir->native_size += node.native_size;
    }
    nodes.count = kept;
}

static struct charge *charge_of(const struct block *block, enum backing backing) {
    static struct charge discarded;
    uint32_t node = foldings[block->node].heir, *last = &foldings[node].last_charge;
    for (uint32_t number = *last; number; number = charges.items[number - 1].previous) {
        struct charge *charge = &charges.items[number - 1];
        if (charge->device == block->device && charge->kind == block->kind &&
            charge->backing == backing)
            return charge;
    }
    struct charge charge = {0, 0, node, *last, block->device, block->kind, backing};
    if (!APPEND(charges, charge, MAX_CHARGES)) return &discarded;
    *last = (uint32_t)charges.count;
    return &charges.items[*last - 1];
}

static void charge(const struct block *block) {
    bool is_shared = block->device == HOST && page_flags(block->start) & PAGE_SHARED;
    struct charge *whole = charge_of(block, is_shared ? BACKING_SHARED : BACKING_ANONYMOUS);
    whole->size += block->size;
    if (block->device != HOST) {
        whole->resident += block->size;
        return;
    }
    for (uint64_t from = block->start, end = from + block->size, to; from < end; from = to) {
        to = smaller(from - from % PAGE + PAGE, end);
        uint8_t flags = page_flags(from);
        if (flags & PAGE_IN_BLOCK && block->kind == KIND_ALLOCATOR_CACHE) continue;
        enum backing backing = flags & PAGE_SHARED ? BACKING_SHARED
                               : flags & PAGE_FILE ? BACKING_FILE
                                                   : BACKING_ANONYMOUS;
        if (flags & PAGE_COUNTS) charge_of(block, backing)->resident += to - from;
    }
}

const struct result *tree_finish(void) {
    static struct result result;
    if (!(foldings = calloc(nodes.count, sizeof *foldings))) return NULL;
    cut_overlaps();
    add_up_sizes();
    fold_small_nodes();
    for (size_t i = 0; i < distinct_blocks.count; i++) charge(&distinct_blocks.items[i]);
    for (size_t i = 0; i < free_blocks.count; i++) charge(&free_blocks.items[i]);
    free(foldings);
    result = (struct result){nodes.items, nodes.count, charges.items, charges.count, flaws};
    return &result;
}
