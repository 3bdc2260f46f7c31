// Finds the program's objects by name, straight from their dictionaries, so that none of the
// program's code runs. The caller holds the GIL, and all results are borrowed.
#pragma once

#include "python/python_api.h"

#define MAX_PROBLEM (3 * MAX_SYMBOL)

PyObject *python_type_of(PyObject *thing);

// An item of a dictionary, or an attribute that no descriptor computes. `owner` may be NULL.
PyObject *python_stored_in(PyObject *owner, const char *name);

// Returns NULL if the module has not been imported, or has no such global.
PyObject *python_global(const char *module, const char *name);

// `name` is "module:qualname". Returns NULL and writes the problem if that is no Python function.
PyObject *python_function_named(const char *name, char problem[MAX_PROBLEM]);

// The `def` of a function, in a module that is being imported or run and may yet get to it.
struct definition {
    // The code of the module or class. It is NULL unless there is exactly 1 such `def`.
    PyObject *outer_code;
    ptrdiff_t index;  // The index of the function's code among that code's constants.
};

struct definition python_definition_named(const char *name);
