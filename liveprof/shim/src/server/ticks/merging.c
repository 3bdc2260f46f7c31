#include "server/ticks/merging.h"

#include <string.h>

#include "record/buffers/thread_buffer.h"

// A call tree explains at most this many times its own duration. Whatever made a root take longer
// than that was not seen, so the rest stays the root's own time.
#define MOST_STRETCH 4
#define LARGEST_FIGURE 1e18

struct edge {
    uint16_t op, caller;
    uint64_t values[COUNTER_COLUMNS];  // By enum call_column.
};

static void add_edge(struct counter_table *into, const struct edge *edge) {
    struct counter_row row = {.key = counter_key(COUNTER_CALLS, edge->op, edge->caller)};
    memcpy(row.values, edge->values, sizeof row.values);
    counter_table_merge_row(into, &row);
}

static uint64_t *latency_row(struct counter_table *into, uint16_t op, unsigned bucket) {
    return counter_table_values(into, counter_key(COUNTER_LATENCY, op, bucket / BUCKETS_PER_ROW));
}

static uint64_t scaled(uint64_t value, double factor) {
    double product = (double)value * factor;
    return product < LARGEST_FIGURE ? (uint64_t)product : 0;
}

static void add_node(struct counter_table *into, const struct tree_node *node, uint64_t calls,
                     uint64_t self, uint64_t total) {
    uint64_t mean = total / calls;
    add_edge(into, &(struct edge){node->op, node->caller, {calls, self, total, mean, calls, self}});
    uint64_t *buckets = latency_row(into, node->op, latency_bucket(mean));
    if (buckets) buckets[latency_bucket(mean) % BUCKETS_PER_ROW] += calls;
    uint64_t *nested = node->is_nested
                           ? counter_table_values(into, counter_key(COUNTER_NESTED, node->op, 0))
                           : NULL;
    if (nested) nested[0] += total;
}

// Adds the nested calls of untraced roots. Returns the self time that is left for the roots.
static uint64_t expand(struct counter_table *into, const struct call_tree *tree,
                       const struct timings *timings, uint64_t roots) {
    double stretch =
        (double)timings->total / (double)roots * (double)tree->roots / (double)(tree->total ?: 1);
    double explained = stretch > MOST_STRETCH ? MOST_STRETCH / stretch : 1;
    double self_scale = explained * (double)timings->self / (double)(tree->self ?: 1);
    double total_scale = explained * (double)timings->total / (double)(tree->total ?: 1);
    uint64_t left = timings->self;
    for (const struct tree_node *node = tree->nodes; node < tree->nodes + tree->node_count;
         node++) {
        // Only the mean of several signatures has fractions of a call. They are rounded at random.
        uint64_t rounding = (hash_pair(timings->total, node->word) >> 32) % tree->roots;
        uint64_t calls = (roots * node->calls + rounding) / tree->roots;
        uint64_t self = scaled(node->self, self_scale), total = scaled(node->total, total_scale);
        if (!calls) continue;
        if (self > left) self = left;
        left -= self;
        add_node(into, node, calls, self, total > self ? total : self);
    }
    return left;
}

uint16_t merge_row(struct counter_table *into, const struct counter_row *row,
                   const struct call_trees *trees) {
    union timing_key key = {.word = row->key};
    if (!key.kind) {
        counter_table_merge_row(into, row);
        return 0;
    }
    const struct timings *timings = (const struct timings *)row->values;
    uint64_t calls = 0, *buckets = latency_row(into, key.op, key.buckets * BUCKETS_PER_ROW);
    for (int i = 0; i < BUCKETS_PER_ROW; i++) {
        calls += timings->calls[i];
        if (buckets) buckets[i] += timings->calls[i];
    }
    if (!calls) return 0;

    uint64_t self = timings->self;
    bool is_known = true, is_estimated = key.kind == ESTIMATED;
    if (key.kind == UNTRACED) {
        struct call_tree tree;
        uint64_t mean = timings->total / calls;
        is_known = call_trees_find(trees, key.op, key.detail, mean, &tree);
        if (is_known || call_trees_find(trees, key.op, ANY_SIGNATURE, mean, &tree))
            self = expand(into, &tree, timings, calls);
        is_estimated = !is_known || tree.node_count;
    }
    add_edge(into, &(struct edge){key.op,
                                  key.caller,
                                  {calls, self, timings->total, timings->longest, 0,
                                   is_estimated ? self ?: 1 : 0}});
    return is_known ? 0 : key.op;
}
