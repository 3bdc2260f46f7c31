// The names of ops. An "operator" is one of the engine's own, like `aten::mm`; anything else is a
// range around such work, like a backward node or a user's label.
#pragma once

#include "names.h"
#include "threads.h"

#define OVERFLOW_NAME "(names past the limit)"

extern struct names op_names;
// Stands for the op that made a tensor, when that was not seen.
extern uint16_t unsampled_op;

struct op {
    uint16_t id;
    bool is_operator;
};

bool ops_init(void);
struct op op_named(struct thread *thread, const char *name);
// NO_NAME if there is no room for another.
uint16_t range_named(const char *name);
// With no room, these give the op that stands for all the rest.
uint16_t range_or_overflow(const char *name);
uint16_t op_called(struct text name);
