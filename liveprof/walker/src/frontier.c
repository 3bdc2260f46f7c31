#include "frontier.h"

#include <stdlib.h>

#include "objects.h"
#include "pages.h"
#include "tensors.h"
#include "tree.h"

#define MAX_WAITING (1 << 22)
#define MAX_DEPTH 24
#define TAG_BITS 7  // Since Python 3.14, the low bits of a frame's references are flags.

struct waiting {
    uint64_t address;
    struct place place;
};

struct pushed {
    struct span span;
    struct place place;
};

static ARRAY_OF(struct waiting) queues[STAGES];
static size_t heads[STAGES];
static ARRAY_OF(struct pushed) stack;

void frontier_end(void) {
    for (enum stage stage = 0; stage < STAGES; stage++) {
        CLEAR(queues[stage]);
        heads[stage] = 0;
    }
    CLEAR(stack);
}

void frontier_defer(uint64_t address, struct place holder, enum stage stage) {
    (void)APPEND(queues[stage], ((struct waiting){address, holder}), MAX_WAITING);
}

void frontier_push(struct span span, struct place holder) {
    holder.is_summed = true;
    if (span.count) (void)APPEND(stack, ((struct pushed){span, holder}), MAX_WAITING);
}

void frontier_reach(uint64_t object, struct place holder, enum link link, uint64_t label) {
    if (!object || is_marked(object)) return;
    const struct type *type = type_of(object);
    if (!type || type->shape == SHAPE_IGNORED) return;
    // A class belongs to its module, not to a registry that lists it.
    if ((holder.is_summed && type->shape == SHAPE_TYPE) || !mark(object)) return;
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

static void empty_stack(void) {
    while (stack.count && walk_has_time()) {
        struct pushed *top = &stack.items[stack.count - 1], taken = *top;
        top->span.first += top->span.stride * WORD;
        if (!--top->span.count) stack.count--;
        uint64_t address = word_at(taken.span.first) & ~(uint64_t)TAG_BITS;
        if (taken.span.origin == IN_PYTHON) frontier_reach(address, taken.place, LINK_INDEX, 0);
        else tensors_reach_native(address, taken.place, taken.span.origin);
    }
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
    while (walk_has_time()) {
        empty_stack();
        enum stage stage = 0;
        while (stage <= last && !queues[stage].count) stage++;
        if (stage > last) return;
        visit_next(stage);
    }
}
