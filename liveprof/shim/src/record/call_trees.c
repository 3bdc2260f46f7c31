#include "record/call_trees.h"

#define PROBES 8  // The keys of one bucket fill a cache line.
#define MOST_ROOTS 32
// The same calls divide their time very differently on small and on large tensors. So there is a
// tree for each class of durations, and each class is 4 times as long as the last.
#define CLASSES 12
#define FIRST_CLASS_BITS 11

static unsigned class_of(uint64_t total) {
    unsigned class = (63 - (unsigned)__builtin_clzll(total >> FIRST_CLASS_BITS | 1)) / 2;
    return class < CLASSES ? class : CLASSES - 1;
}

static uint64_t key_of(uint16_t op, uint32_t signature, unsigned class) {
    return (uint64_t)signature << 32 | (uint64_t)op << 16 | (class + 1);
}

static size_t first_slot(uint64_t key) {
    return (hash_pair(key, 0) >> (64 - TREE_SLOT_BITS)) / PROBES * PROBES;
}

bool tree_nodes_add(struct tree_node *nodes, uint32_t *count, uint32_t capacity,
                    struct tree_node added) {
    for (struct tree_node *node = nodes; node < nodes + *count; node++) {
        struct tree_node sum = {.word = LOAD(node->word)};
        if (sum.op != added.op || sum.caller != added.caller || sum.is_nested != added.is_nested)
            continue;
        sum.calls += added.calls;
        RELEASE(node->word, sum.word);
        RELEASE(node->self, node->self + added.self);
        RELEASE(node->total, node->total + added.total);
        return true;
    }
    if (*count >= capacity) return false;
    struct tree_node *node = &nodes[(*count)++];
    RELEASE(node->word, added.word);
    RELEASE(node->self, added.self);
    RELEASE(node->total, added.total);
    return true;
}

// The slot that has the key, or else the one in its bucket that has gone longest without a root.
static size_t slot_for(const struct call_trees *trees, uint64_t key) {
    size_t first = first_slot(key), oldest = first;
    for (size_t slot = first; slot < first + PROBES; slot++)
        if (LOAD(trees->keys[slot]) == key || !LOAD(trees->keys[slot])) return slot;
    for (size_t slot = first; slot < first + PROBES; slot++)
        if (LOAD(trees->trees[slot].updated_at) < LOAD(trees->trees[oldest].updated_at))
            oldest = slot;
    return oldest;
}

// Recent roots count most. A node's calls stay an exact multiple of the roots, which are even.
static void halve(struct call_tree *tree) {
    RELEASE(tree->roots, tree->roots / 2);
    RELEASE(tree->self, tree->self / 2);
    RELEASE(tree->total, tree->total / 2);
    for (struct tree_node *node = tree->nodes; node < tree->nodes + tree->node_count; node++) {
        struct tree_node half = {.word = node->word};
        half.calls /= 2;
        RELEASE(node->word, half.word);
        RELEASE(node->self, node->self / 2);
        RELEASE(node->total, node->total / 2);
    }
}

static void add_root(struct call_tree *tree, const struct traced_root *root) {
    if (tree->roots == MOST_ROOTS) halve(tree);
    uint32_t count = (uint32_t)tree->node_count;
    uint64_t self = root->self;
    for (const struct tree_node *node = root->nodes; node < root->nodes + root->node_count;
         node++) {
        tree_nodes_add(tree->nodes, &count, MAX_TREE_NODES, *node);
        self += node->self;
    }
    RELEASE(tree->node_count, count);
    RELEASE(tree->roots, tree->roots + 1);
    RELEASE(tree->self, tree->self + self);
    RELEASE(tree->total, tree->total + root->total);
    STORE(tree->updated_at, root->end);
}

static void learn(struct call_trees *trees, uint32_t signature, const struct traced_root *root) {
    uint64_t key = key_of(root->op, signature, class_of(root->total));
    size_t slot = slot_for(trees, key);
    struct call_tree *tree = &trees->trees[slot];
    uint64_t sequence = LOAD(tree->sequence);
    if (sequence % 2 || !CAS(tree->sequence, sequence, sequence + 1)) return;
    if (LOAD(trees->keys[slot]) != key) {
        RELEASE(trees->keys[slot], key);
        RELEASE(tree->roots, 0);
        RELEASE(tree->self, 0);
        RELEASE(tree->total, 0);
        RELEASE(tree->node_count, 0);
    }
    if (!root->is_distorted || !tree->roots) add_root(tree, root);
    RELEASE(tree->sequence, sequence + 2);
}

void call_trees_learn(struct call_trees *trees, const struct traced_root *root) {
    learn(trees, root->signature, root);
    learn(trees, ANY_SIGNATURE, root);
}

static bool try_to_copy(const struct call_trees *trees, size_t slot, uint64_t key,
                        struct call_tree *copy) {
    const struct call_tree *tree = &trees->trees[slot];
    uint64_t sequence = ACQUIRE(tree->sequence);
    copy->roots = ACQUIRE(tree->roots);
    copy->self = ACQUIRE(tree->self);
    copy->total = ACQUIRE(tree->total);
    copy->node_count = ACQUIRE(tree->node_count);
    if (sequence % 2 || !copy->roots || copy->node_count > MAX_TREE_NODES) return false;
    for (size_t i = 0; i < copy->node_count; i++) {
        copy->nodes[i].word = ACQUIRE(tree->nodes[i].word);
        copy->nodes[i].self = ACQUIRE(tree->nodes[i].self);
        copy->nodes[i].total = ACQUIRE(tree->nodes[i].total);
    }
    return ACQUIRE(trees->keys[slot]) == key && ACQUIRE(tree->sequence) == sequence;
}

static bool find(const struct call_trees *trees, uint64_t key, struct call_tree *copy) {
    for (size_t slot = first_slot(key), end = slot + PROBES; slot < end; slot++)
        for (int attempt = 0; attempt < 4 && LOAD(trees->keys[slot]) == key; attempt++)
            if (try_to_copy(trees, slot, key, copy)) return true;
    return false;
}

bool call_trees_find(const struct call_trees *trees, uint16_t op, uint32_t signature,
                     uint64_t total, struct call_tree *copy) {
    unsigned own = class_of(total);
    // Tracing makes a call longer, so the class above is tried before the one below.
    for (unsigned distance = 0; distance < CLASSES; distance++)
        if (find(trees, key_of(op, signature, own + distance), copy) ||
            (distance && distance <= own &&
             find(trees, key_of(op, signature, own - distance), copy)))
            return true;
    return false;
}
