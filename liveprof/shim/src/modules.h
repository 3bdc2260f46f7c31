// Which module each parameter belongs to. An op that takes a parameter is working for its module.
#pragma once

#include "names.h"

#define MAX_PARAMETERS 65536

extern struct names module_names;

// Where a tensor's elements start. A transposed or reshaped view has its parameter's place.
struct tensor_place {
    uint64_t storage;
    uint64_t data;
    uint64_t offset;
};

bool modules_init(void);
void modules_clear(void);
void modules_add(struct tensor_place parameter, struct text module);

// From any thread. NO_NAME if no parameter is there.
uint16_t module_at(struct tensor_place place);
bool modules_are_known(void);
