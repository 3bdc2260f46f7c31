// Call trees say what happens inside the calls that are not traced.
//
// A *root* is a call that is always counted and timed, such as an op that Python calls. The calls
// nested in it are only timed if it is *traced*. Otherwise each just adds its code address to a
// hash, the root's *signature*. Roots of one op and one signature make the same nested calls, so
// the tree of a traced one gives the counts of all, and the proportions of their times. The
// exception is PyTorch's boxed calls, which share one address. Their counts are the mean of the
// traced roots.
#pragma once

#include "base/common.h"

#define MAX_TREE_NODES 80
#define TREE_SLOT_BITS 11
#define ANY_SIGNATURE 0  // Its tree is the mean of all the op's traced calls.

// The sum of the nested calls of one op from one caller.
struct tree_node {
    union {
        struct {
            uint16_t op, caller;
            uint32_t calls : 31;
            uint32_t is_nested : 1;  // They lay inside another call of their op.
        };
        uint64_t word;
    };
    uint64_t self, total;
};

// The sum of several recent roots.
struct call_tree {
    uint64_t sequence;  // It is odd while a hook is changing the tree.
    uint64_t updated_at;
    uint64_t roots;
    uint64_t self;  // Of the roots and of all their nodes.
    uint64_t total;
    uint64_t node_count;
    struct tree_node nodes[MAX_TREE_NODES];
};

// It has no pointers, since it lies in the counter file.
struct call_trees {
    uint64_t keys[1 << TREE_SLOT_BITS];
    struct call_tree trees[1 << TREE_SLOT_BITS];
};

struct traced_root {
    uint16_t op;
    uint32_t signature;
    uint64_t end, self, total;  // `self` leaves out the nodes.
    bool is_distorted;          // Its times are only used if there are no others.
    uint32_t node_count;
    const struct tree_node *nodes;
};

// Adds a node to a list of them. Returns false if it is new, and the list is at its capacity.
bool tree_nodes_add(struct tree_node *nodes, uint32_t *count, uint32_t capacity,
                    struct tree_node added);

// Any thread may call this, and none waits for another.
void call_trees_learn(struct call_trees *trees, const struct traced_root *root);

// Copies the tree of those roots whose durations were nearest to `total`. Returns false if there is
// none. Whatever the table holds, the copy has at least 1 root and at most MAX_TREE_NODES nodes.
bool call_trees_find(const struct call_trees *trees, uint16_t op, uint32_t signature,
                     uint64_t total, struct call_tree *copy);
