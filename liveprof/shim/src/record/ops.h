// The names of ops. An "operator" is one of the engine's own, like `aten::mm`; anything else is a
// range around such work, like a backward node or a user's label.
#pragma once

#include "base/names.h"
#include "record/threads.h"

#define OVERFLOW_NAME "(names past the limit)"

// Each kind of name has a share of the table, so one whose names never stop coming, such as
// "request 8812", leaves room for the others.
enum name_kind {
    NAMED_BY_VIEWER,  // Hooked and timed functions, steps, roles and engines.
    OPERATOR_NAME,
    LABEL_NAME,
    NUMBERED_LABEL_NAME,
    SPAN_NAME,
    NUMBERED_SPAN_NAME,
    KERNEL_NAME,
    LAYER_NAME,
    NAME_KINDS,
};

// An op's group is the id of its engine's name, so two engines' ops never share an id.
extern struct names op_names;
// Stands for the op that made a tensor, when that was not seen.
extern uint16_t unsampled_op;
extern uint16_t pytorch_engine, nvtx_engine;

struct op {
    uint16_t id;
    bool is_operator;
};

bool ops_init(void);

// With no room for another name, all of these give an op that stands for the rest.

// For a name that may be an operator's or a label's.
struct op op_named(struct thread *thread, uint16_t engine, const char *name);
uint16_t label_named(uint16_t engine, const char *name);
uint16_t op_called(enum name_kind kind, uint16_t engine, struct text name);
// `marks` tell the viewer what it is and where it ran. The op for the rest has them too.
uint16_t marked_op(enum name_kind kind, const char *marks, const char *name);

// Whether a name has a number in it, and so may be one of very many.
bool is_numbered(const char *name);
