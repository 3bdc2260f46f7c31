#include "python/python_api.h"

#include <dlfcn.h>

struct python_api python;
static bool is_bound, is_known;

#define BIND(name) ((python.name = (__typeof__(python.name))dlsym(handle, #name)) != NULL)
#define AND_BIND_FUNCTION(result, name, ...) &&BIND(name)
#define AND_BIND_OBJECT(name) &&BIND(name)

static bool bind_all(void *handle) {
    (void)(BIND(PyGC_Disable) && BIND(PyGC_Enable) && BIND(Py_Version));
    if (!BIND(PyThreadState_GetUnchecked))  // It got that name in 3.13.
        python.PyThreadState_GetUnchecked = dlsym(handle, "_PyThreadState_UncheckedGet");
    return true PYTHON_FUNCTIONS(AND_BIND_FUNCTION) PYTHON_OBJECTS(AND_BIND_OBJECT);
}

void python_bind(const char *library) {
    if (python_is_bound()) return;
    // A program that embeds Python may not have made its symbols global.
    void *own = *library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    RELEASE(is_bound, bind_all(RTLD_DEFAULT) || (own && bind_all(own)));
}

bool python_is_bound(void) {
    return ACQUIRE(is_bound);
}

void python_use(const struct python_plan *plan) {
    if (python_is_known()) return;
    python.plan = *plan;
    python_bind(plan->library);
    RELEASE(is_known, python_is_bound());
}

bool python_is_known(void) {
    return ACQUIRE(is_known);
}

bool python_is_finalizing(void) {
    return python_is_known() && !python.Py_IsInitialized();
}

// At exit, Python frees the states of daemon threads, though never their frames. It marks itself as
// finalizing first. So a value that was read from a state is valid if that mark is still unset
// afterwards.
const void *python_frame_of(const void *thread_state) {
    const struct frame_layout *layout = &python.plan.frames;
    const void *frame = thread_state;
    for (uint32_t step = 0; frame && step < layout->frame_path_length; step++)
        frame = python.Py_IsInitialized() ? FIELD(void *, frame, layout->frame_path[step]) : NULL;
    return python.Py_IsInitialized() ? frame : NULL;
}

const void *python_own_frame(void) {
    return python_frame_of(python.PyGILState_GetThisThreadState());
}

PyObject *python_attribute(PyObject *owner, const char *name) {
    PyObject *value = owner ? python.PyObject_GetAttrString(owner, name) : NULL;
    if (!value) python.PyErr_Clear();
    return value;
}

bool python_is_failure(PyObject *exception) {
    return python.PyErr_GivenExceptionMatches(exception, *(PyObject **)python.PyExc_Exception);
}

bool python_succeeded(PyObject *result) {
    if (result) python.Py_DecRef(result);
    else python.PyErr_Clear();
    return result;
}

PyObject *python_call_with_keywords(PyObject *owner, const char *method, PyObject *keywords) {
    OWNED named = keywords;
    OWNED function = python_attribute(owner, method);
    OWNED nothing = python.Py_BuildValue("()");
    return named && function && nothing ? python.PyObject_Call(function, nothing, named) : NULL;
}
