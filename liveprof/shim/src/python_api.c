#include "python_api.h"

#include <dlfcn.h>

struct python_api python;
static bool is_found;
static bool is_exiting;

#define BIND(name) ((python.name = (__typeof__(python.name))dlsym(handle, #name)) != NULL)

static bool bind_all(void *handle) {
    return BIND(Py_IsInitialized) && BIND(Py_DecRef) && BIND(PyGILState_Ensure) &&
           BIND(PyGILState_Release) && BIND(PyGILState_GetThisThreadState) &&
           BIND(PyEval_SaveThread) && BIND(PyEval_RestoreThread) && BIND(PyEval_GetBuiltins) &&
           BIND(PyRun_StringFlags) && BIND(PyErr_Clear) && BIND(PyArg_ParseTuple) &&
           BIND(PyBool_FromLong) && BIND(PyDict_New) && BIND(PyDict_SetItemString) &&
           BIND(PyCFunction_NewEx) && BIND(PyUnicode_AsUTF8AndSize) && BIND(PyCode_Addr2Line) &&
           BIND(PyCode_Type);
}

bool python_find(const char *library) {
    if (is_found) return true;
    is_found = bind_all(RTLD_DEFAULT);
    if (is_found || !*library) return is_found;
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return is_found = handle && bind_all(handle);
}

bool python_is_exiting(void) {
    return ACQUIRE(is_exiting);
}

void python_note_exit(void) {
    (void)EXCHANGE(is_exiting, true);
}

bool python_is_finalizing(void) {
    return python_is_exiting() && !python.Py_IsInitialized();
}
