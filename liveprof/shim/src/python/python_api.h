// The target's own CPython, found at run time. The shim links to no Python, so one build serves
// every version.
#pragma once

#include "wire/plan.h"

#define NO_KNOWN_PYTHON "the process has no Python that liveprof knows"

#define METH_VARARGS 1
#define METH_NOARGS 4
#define METH_FASTCALL 0x80

typedef struct python_object PyObject;

struct python_method {
    const char *name;
    void *function;
    int flags;
    const char *documentation;
};

// The functions of every supported version, each as its result, its name and its parameters.
#define PYTHON_FUNCTIONS(X)                                                          \
    X(int, Py_IsInitialized, void)                                                   \
    X(int, Py_AddPendingCall, int (*)(void *), void *)                               \
    X(void, Py_IncRef, PyObject *)                                                   \
    X(void, Py_DecRef, PyObject *)                                                   \
    X(PyObject *, Py_BuildValue, const char *, ...)                                  \
    X(int, PyGILState_Ensure, void)                                                  \
    X(void, PyGILState_Release, int)                                                 \
    X(void *, PyGILState_GetThisThreadState, void)                                   \
    X(void *, PyInterpreterState_ThreadHead, void *)                                 \
    X(void *, PyThreadState_Next, void *)                                            \
    X(void *, PyInterpreterState_Main, void)                                         \
    X(void *, _PyInterpreterState_GetEvalFrameFunc, void *)                          \
    X(void, _PyInterpreterState_SetEvalFrameFunc, void *, void *)                    \
    X(PyObject *, _PyEval_EvalFrameDefault, void *, const void *, int)               \
    X(PyObject *, PyEval_GetFrame, void)                                             \
    X(PyObject *, PyFrame_GetBack, PyObject *)                                       \
    X(void, PyErr_Clear, void)                                                       \
    X(PyObject *, PyErr_Occurred, void)                                              \
    X(int, PyErr_GivenExceptionMatches, PyObject *, PyObject *)                      \
    X(void, PyErr_Fetch, PyObject **, PyObject **, PyObject **)                      \
    X(void, PyErr_Restore, PyObject *, PyObject *, PyObject *)                       \
    X(PyObject *, PyObject_GenericGetAttr, PyObject *, PyObject *)                   \
    X(ptrdiff_t, PySequence_Index, PyObject *, PyObject *)                           \
    X(int, PyArg_ParseTuple, PyObject *, const char *, ...)                          \
    X(PyObject *, PyImport_GetModuleDict, void)                                      \
    X(PyObject *, PySys_GetObject, const char *)                                     \
    X(PyObject *, PyObject_Type, PyObject *)                                         \
    X(PyObject *, PyObject_Call, PyObject *, PyObject *, PyObject *)                 \
    X(PyObject *, PyObject_CallObject, PyObject *, PyObject *)                       \
    X(PyObject *, PyObject_CallMethod, PyObject *, const char *, const char *, ...)  \
    X(PyObject *, PyObject_GetAttrString, PyObject *, const char *)                  \
    X(int, PyObject_SetAttrString, PyObject *, const char *, PyObject *)             \
    X(PyObject *, PyObject_GenericGetDict, PyObject *, void *)                       \
    X(int, PyType_IsSubtype, PyObject *, PyObject *)                                 \
    X(PyObject *, _PyType_Lookup, PyObject *, PyObject *)                            \
    X(PyObject *, PyType_FromSpec, const void *)                                     \
    X(PyObject *, PyType_GenericAlloc, PyObject *, ptrdiff_t)                        \
    X(PyObject *, PyDict_GetItemString, PyObject *, const char *)                    \
    X(int, PyList_Append, PyObject *, PyObject *)                                    \
    X(ptrdiff_t, PyList_Size, PyObject *)                                            \
    X(PyObject *, PyList_GetItem, PyObject *, ptrdiff_t)                             \
    X(int, PyList_SetSlice, PyObject *, ptrdiff_t, ptrdiff_t, PyObject *)            \
    X(ptrdiff_t, PyTuple_Size, PyObject *)                                           \
    X(PyObject *, PyTuple_GetItem, PyObject *, ptrdiff_t)                            \
    X(PyObject *, PySequence_Concat, PyObject *, PyObject *)                         \
    X(long, PyLong_AsLong, PyObject *)                                               \
    X(PyObject *, PyBytes_FromStringAndSize, const char *, ptrdiff_t)                \
    X(int, PyBytes_AsStringAndSize, PyObject *, char **, ptrdiff_t *)                \
    X(PyObject *, PyUnicode_FromString, const char *)                                \
    X(const char *, PyUnicode_AsUTF8AndSize, PyObject *, ptrdiff_t *)                \
    X(PyObject *, PyCapsule_New, void *, const char *, void (*)(PyObject *))         \
    X(void *, PyCapsule_GetPointer, PyObject *, const char *)                        \
    X(PyObject *, PyWeakref_NewRef, PyObject *, PyObject *)                          \
    X(PyObject *, PyCFunction_NewEx, struct python_method *, PyObject *, PyObject *) \
    X(PyObject *, PyFunction_GetCode, PyObject *)                                    \
    X(PyObject *, PyFunction_GetClosure, PyObject *)                                 \
    X(int, PyCode_Addr2Line, const void *, int)

#define PYTHON_OBJECTS(X) \
    X(_Py_NoneStruct)     \
    X(_Py_TrueStruct)     \
    X(PyExc_Exception)    \
    X(PyDict_Type)        \
    X(PyList_Type)        \
    X(PyTuple_Type)       \
    X(PyType_Type)        \
    X(PyCode_Type)        \
    X(PyFunction_Type)    \
    X(PyMethod_Type)      \
    X(PyClassMethod_Type) \
    X(PyStaticMethod_Type)

#define DECLARE_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
#define DECLARE_OBJECT(name) PyObject *name;

// The plan is valid once python_is_known(), and the rest once python_is_bound().
extern struct python_api {
    struct python_plan plan;
    PYTHON_FUNCTIONS(DECLARE_FUNCTION)
    PYTHON_OBJECTS(DECLARE_OBJECT)
    int (*PyGC_Disable)(void), (*PyGC_Enable)(void);  // Since 3.10.
    void *(*PyThreadState_GetUnchecked)(void);
    const unsigned long *Py_Version;  // Since 3.11.
} python;

// Looks up Python's symbols, also in the named library unless that is "". Takes the dynamic
// loader's lock.
void python_bind(const char *library);
bool python_is_bound(void);

// The first plan that works stays, since hooks may be reading it. Takes the dynamic loader's lock.
void python_use(const struct python_plan *plan);
bool python_is_known(void);

// The interpreter is being torn down, or has been.
bool python_is_finalizing(void);

// The calling thread's innermost frame, or NULL. It needs no GIL.
const void *python_own_frame(void);
// The innermost frame of any thread. The caller holds the GIL.
const void *python_frame_of(const void *thread_state);

static inline PyObject *frame_object(const void *frame, uint32_t offset) {
    // Since Python 3.14 the low bits of the pointer are flags.
    return (PyObject *)(FIELD(uintptr_t, frame, offset) & ~(uintptr_t)3);
}

// The rest need the GIL.

static inline PyObject *python_none(void) {
    python.Py_IncRef(python._Py_NoneStruct);
    return python._Py_NoneStruct;
}

static inline void python_release(PyObject **reference) {
    python.Py_DecRef(*reference);
}

// Declares a new reference, or NULL, that is dropped at the end of its block.
#define OWNED __attribute__((cleanup(python_release))) PyObject *

// Returns NULL if `owner` is NULL, or has no such attribute. It leaves no exception.
PyObject *python_attribute(PyObject *owner, const char *name);
// A cancellation, an interrupt and the closing of a generator are none. `exception` may be NULL.
bool python_is_failure(PyObject *exception);
// Whether the call that gave this result worked. It drops the result or the exception.
bool python_succeeded(PyObject *result);
// Calls a method with keywords only. It takes over the dictionary, which may be NULL.
PyObject *python_call_with_keywords(PyObject *owner, const char *method, PyObject *keywords);
