// What has been reached but not yet visited.
//
// Objects with names wait in queues, so each gets its shortest path. All that is summed under one
// node is walked depth first, so a list of any length waits as one entry.
#pragma once

#include "walk.h"

// Where an object's bytes go.
struct place {
    uint32_t node;
    uint8_t tensor_kind;
    bool is_summed;  // What the object holds gets no nodes of its own.
};

// In PyTorch's C++ objects, unused bytes may hold stale pointers. So less is believed of those.
enum origin { IN_PYTHON, IN_NATIVE_FIELDS, IN_NATIVE_VECTOR };

// Words that may be references, `stride` words apart.
struct span {
    uint64_t first, count;
    uint8_t stride;
    uint8_t origin;
};

void frontier_reach(uint64_t object, struct place holder, enum link link, uint64_t label);
// Each label is the position in the span, times `step`, plus `first_label`.
void frontier_reach_all(struct span span, struct place holder, enum link link, uint64_t first_label,
                        uint64_t step);
void frontier_push(struct span span, struct place holder);
// The object stays with its holder, and is visited in the given stage.
void frontier_defer(uint64_t address, struct place holder, enum stage stage);

void frontier_run(enum stage last);
void frontier_end(void);
