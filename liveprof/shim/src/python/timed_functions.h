// The Python functions that are being timed, and their calls in progress.
//
// No function is wrapped, so none gains a frame or keeps an argument. Each version of Python has
// its own way to tell us of a call: see `timed_events.h`, `timed_code.h` and `timed_frames.h`.
#pragma once

#include "python/python_api.h"
#include "wire/packer.h"

#define MAX_TIMED_FUNCTIONS 256

#define MAX_VARIABLES 3

// `TimedFunction` in `protocol/plan.py` says what each is for.
enum function_role {
    IS_SPAN,
    STARTS_RANGE,
    ENDS_RANGE,
    SERVES_ASGI,
    SERVES_WSGI,
    ENDS_STREAM,
    FOLLOWS_RESPONSE,
    LOADS_APPLICATION
};

struct timed_function {
    const PyObject *code;  // What its frames run. NULL while this entry is free.
    // Functions can share their code, as those of one decorator do. So frames are also told apart
    // by the function's address, or before 3.11 by a hash of its closure. Zero matches any.
    uint64_t identity;
    uint32_t first_cell, cell_count;
    PyObject *weak_reference;  // NULL until the function is defined.
    // Until the function is defined, these are the tuple that holds its code and the index in it.
    PyObject *constants;
    ptrdiff_t constant_index;
    PyObject *own_code;  // The original code, which is kept alive before Python 3.12.
    enum function_role role;
    uint16_t span;
    uint32_t variables[MAX_VARIABLES];   // The index of each that its role reads, in a frame.
    void (*on_loaded)(uint32_t owners);  // For the role LOADS_APPLICATION.
    uint32_t owners;                     // One bit for each subscriber.
    uint64_t since;
    char name[MAX_SYMBOL];
};

extern struct timed_function timed_functions[MAX_TIMED_FUNCTIONS];
extern uint32_t timed_function_count;  // No entry from this one on was ever used.

#define EACH_TIMED_FUNCTION(name)                                     \
    for (struct timed_function *name = timed_functions;               \
         name < timed_functions + LOAD(timed_function_count); name++) \
        if (ACQUIRE(name->code))

// One of the 3 ways to time a function. Each callback runs with the GIL.
struct timing_method {
    // On success it sets `code`, as its last step, and returns true. Otherwise it packs an answer
    // for the viewer. `function` is NULL if it is not defined yet.
    bool (*start)(struct timed_function *, PyObject *function, PyObject *code, struct cursor spec,
                  struct packer *answer);
    // The entry's `code` is already NULL. So is `function`, if the program has dropped it.
    void (*stop)(struct timed_function *, PyObject *function, const PyObject *code);
    // The function that was awaited has been defined.
    void (*adopt)(struct timed_function *, PyObject *function);
};

bool timed_functions_exist(void);

// These are for the program's threads, with the GIL. They leave its exceptions alone.

bool timed_function_runs_in(const struct timed_function *function, const void *frame);
// Returns whether the end of the call is wanted too. `open_calls.h` hears of its suspensions.
bool timed_call_begin(const struct timed_function *function, const void *frame);
// `exception` is NULL if the call has returned.
void timed_call_end(const struct timed_function *function, const void *frame, PyObject *exception);
