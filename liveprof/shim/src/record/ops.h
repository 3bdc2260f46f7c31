// The names of ops. An "operator" is one of the engine's own, like `aten::mm`; anything else is a
// range around such work, like a backward node or a user's label.
#pragma once

#include "base/names.h"
#include "record/threads.h"
#include "wire/batch.h"
#include "wire/devices.h"

#define OVERFLOW_NAME "(names past the limit)"

// Each kind of name has a quota in the table. So a kind with endless names, such as "request 8812",
// leaves room for the others.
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
extern uint16_t pytorch_engine, nvtx_engine;

struct op {
    uint16_t id;
    bool is_operator;
};

enum span_kind {
    NOT_A_SPAN,
    USER_SPAN,
    STEP_SPAN,
    FUNCTION_SPAN,
    REQUEST_SPAN,
    COPY_SPAN,
    ROUTE_SPAN
};

// What an op is and where it ran. The same name with another tag is another op.
struct op_tag {
    uint8_t span_kind;
    uint8_t device;
};

bool ops_init(void);

// If there is no room for another name, each of these returns the op called OVERFLOW_NAME.

// For a name that may be an operator's or a label's.
struct op op_named(struct thread *thread, uint16_t engine, const char *name);
uint16_t label_named(uint16_t engine, const char *name);
uint16_t op_called(enum name_kind kind, uint16_t engine, struct text name);
// For an op that belongs to no engine: a span, a GPU's kernel or a simulated layer.
uint16_t tagged_op(enum name_kind kind, struct op_tag tag, const char *name);

// Whether a name has a number in it, and so may be one of very many.
bool is_numbered(const char *name);

// Writes the names with an id above `reported`. See batch_new_names().
uint32_t ops_write_names(struct batch *batch, uint32_t reported);
