#include "frontier.h"

#include <stdlib.h>

#include "objects.h"
#include "pages.h"
#include "tensors.h"
#include "tree.h"

#define MAX_WAITING (1 << 22)
#define MAX_DEPTH 24
#define MAX_NAMED_GENERATORS 1024
#define LEAST_SORTED 4096
#define MOST_SORTED (1 << 22)
#define ORDER_PROBES 64
#define NEAR (1 << 20)
#define TAG_BITS 7  // Since Python 3.14, the low bits of a frame's references are flags.

struct waiting {
    uint64_t address;
    struct place place;
};

struct pushed {
    struct span span;
    struct place place;
    uint64_t *sorted;  // If it is set, the span lies in this array of ours.
    bool is_in_order;
};

static ARRAY_OF(struct waiting) queues[STAGES];
static size_t heads[STAGES];
static ARRAY_OF(struct pushed) stack;
static size_t named_generators;
static bool is_sorting;  // There is one sorted array at a time, to bound our memory.

static void pop(void) {
    struct pushed *top = &stack.items[--stack.count];
    if (top->sorted) is_sorting = false;
    free(top->sorted);
}

void frontier_end(void) {
    for (enum stage stage = 0; stage < STAGES; stage++) {
        CLEAR(queues[stage]);
        heads[stage] = 0;
    }
    while (stack.count) pop();
    CLEAR(stack);
    named_generators = 0;
}

void frontier_defer(uint64_t address, struct place holder, enum stage stage) {
    (void)APPEND(queues[stage], ((struct waiting){address, holder}), MAX_WAITING);
}

void frontier_push(struct span span, struct place holder) {
    holder.is_summed = true;
    if (span.count)
        (void)APPEND(stack, ((struct pushed){.span = span, .place = holder}), MAX_WAITING);
}

void frontier_reach(uint64_t object, struct place holder, enum link link, uint64_t label) {
    if (!object || is_marked(object)) return;
    const struct type *type = type_of(object);
    if (!type || type->shape == SHAPE_IGNORED) return;
    // A class belongs to its module, not to a registry that lists it.
    if ((holder.is_summed && type->shape == SHAPE_TYPE) || !mark(object)) return;
    // The variables of a waiting task have names, however the event loop keeps that.
    if (holder.is_summed && type->shape == SHAPE_GENERATOR)
        holder.is_summed =
            ++named_generators > MAX_NAMED_GENERATORS || tree_node(holder.node)->depth >= MAX_DEPTH;
    if (holder.is_summed || object_is_trivial(object, type)) {
        object_visit(object, type, holder);
        return;
    }
    struct place place = holder;
    place.node = tree_add(holder.node, object, link, label);
    place.is_summed = object_is_summed(object, type) || tree_node(place.node)->depth >= MAX_DEPTH;
    enum stage stage = object_stage(type, place.is_summed);
    if (link == LINK_ATTRIBUTE) tensors_heed_attribute(holder, label, &place, &stage);
    frontier_defer(object, place, stage);
}

void frontier_reach_all(struct span span, struct place holder, enum link link, uint64_t first_label,
                        uint64_t step) {
    if (holder.is_summed) {
        frontier_push(span, holder);
        return;
    }
    for (uint64_t i = 0; i < span.count && walk_has_time(); i++) {
        uint64_t object = word_at(span.first + i * span.stride * WORD) & ~(uint64_t)TAG_BITS;
        frontier_reach(object, holder, link, first_label + i * step);
    }
}

static uint64_t word_in(struct span span, uint64_t index) {
    return word_at(span.first + index * span.stride * WORD) & ~(uint64_t)TAG_BITS;
}

static bool is_scattered(struct span span) {
    unsigned jumps = 0;
    for (uint64_t probe = 0, step = span.count / ORDER_PROBES; probe < ORDER_PROBES; probe++) {
        uint64_t one = word_in(span, probe * step), next = word_in(span, probe * step + 1);
        jumps += one && next && (one > next ? one - next : next - one) > NEAR;
    }
    return jumps > ORDER_PROBES / 16;
}

static int lowest_first(const void *left, const void *right) {
    uint64_t one = *(const uint64_t *)left, other = *(const uint64_t *)right;
    return (one > other) - (one < other);
}

// In a shuffled list or a set, each item would cost the read of a page. Sorted, they share those.
static void sort_if_scattered(struct pushed *top) {
    uint64_t count = smaller(top->span.count, MOST_SORTED), *words;
    words = !is_sorting && is_scattered(top->span) ? malloc(count * WORD) : NULL;
    if ((top->is_in_order = !words)) return;
    for (uint64_t i = 0; i < count; i++) words[i] = word_in(top->span, i);
    qsort(words, count, WORD, lowest_first);
    struct pushed part = {{0, count, 1, IN_PYTHON}, top->place, words, true};
    top->span.first += count * top->span.stride * WORD;
    if (!(top->span.count -= count)) pop();
    if (!(is_sorting = APPEND(stack, part, MAX_WAITING))) free(words);
}

static void empty_stack(void) {
    while (stack.count && walk_has_time()) {
        struct pushed *top = &stack.items[stack.count - 1], taken = *top;
        if (top->span.count >= LEAST_SORTED && !top->is_in_order && top->span.origin == IN_PYTHON) {
            sort_if_scattered(top);
            continue;
        }
        uint64_t address =
            top->sorted ? top->sorted[top->span.first / WORD] : word_in(top->span, 0);
        top->span.first += top->span.stride * WORD;
        if (!--top->span.count) pop();
        if (taken.span.origin == IN_PYTHON) frontier_reach(address, taken.place, LINK_INDEX, 0);
        else tensors_reach_native(address, taken.place, taken.span.origin);
    }
    while (stack.count) pop();  // The slice is over.
}

static void visit_next(enum stage stage) {
    struct waiting next = queues[stage].items[heads[stage]++];
    if (heads[stage] == queues[stage].count) heads[stage] = queues[stage].count = 0;
    const struct type *type = stage == STAGE_GRAPHS ? NULL : type_of(next.address);
    if (type) object_visit(next.address, type, next.place);
    else if (stage == STAGE_GRAPHS)
        tensors_reach_native(next.address, next.place, IN_NATIVE_VECTOR);
}

void frontier_run(enum stage last) {
    for (bool needs_slice = true; !needs_slice || walk_begin_slice();) {
        empty_stack();
        enum stage stage = 0;
        while (stage <= last && !queues[stage].count) stage++;
        if (stage > last) return;
        visit_next(stage);
        needs_slice = stage == STAGE_CONTAINERS || !walk_has_time();
    }
}
