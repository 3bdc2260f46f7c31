// Finds the program's objects by name, straight from their dictionaries, so that none of the
// program's code runs. The caller holds the GIL, and all results are borrowed.
#pragma once

#include "python_api.h"

#define MAX_PROBLEM (3 * MAX_SYMBOL)

// NULL if the module has not been imported, or has no such global.
PyObject *python_global(const char *module, const char *name);

// `name` is "module:qualname". Returns NULL and writes the problem if that is no Python function.
PyObject *python_function_named(const char *name, char problem[MAX_PROBLEM]);
