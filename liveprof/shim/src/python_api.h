// The target's own CPython, found at run time. The shim links to no Python, so one build serves
// all.
#pragma once

#include "common.h"

typedef struct python_object PyObject;

struct python_method {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject *arguments);
    int flags;
    const char *documentation;
};

struct python_api {
    int (*Py_IsInitialized)(void);
    void (*Py_DecRef)(PyObject *);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int);
    void *(*PyGILState_GetThisThreadState)(void);
    void *(*PyEval_SaveThread)(void);
    void (*PyEval_RestoreThread)(void *);
    PyObject *(*PyEval_GetBuiltins)(void);
    PyObject *(*PyRun_StringFlags)(const char *, int, PyObject *, PyObject *, void *);
    void (*PyErr_Clear)(void);
    int (*PyArg_ParseTuple)(PyObject *, const char *, ...);
    PyObject *(*PyBool_FromLong)(long);
    PyObject *(*PyDict_New)(void);
    int (*PyDict_SetItemString)(PyObject *, const char *, PyObject *);
    PyObject *(*PyCFunction_NewEx)(struct python_method *, PyObject *, PyObject *);
    const char *(*PyUnicode_AsUTF8AndSize)(PyObject *, ptrdiff_t *);
    int (*PyCode_Addr2Line)(const void *, int);
    const void *PyCode_Type;
};

// Valid once python_find() has returned true.
extern struct python_api python;

// `library` is the soname to try if Python's symbols are not global.
bool python_find(const char *library);

// Python has begun to run its exit handlers. Soon the frames of other threads are freed under them.
bool python_is_exiting(void);
void python_note_exit(void);

// The exit handlers have run, and the interpreter is being torn down.
bool python_is_finalizing(void);
