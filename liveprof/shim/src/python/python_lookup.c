#include "python/python_lookup.h"

#include <stdio.h>
#include <string.h>

#define CODE_OF_A_FUNCTION 1  // CO_OPTIMIZED

PyObject *python_type_of(PyObject *thing) {
    OWNED type = python.PyObject_Type(thing);
    return type;  // The object keeps it alive.
}

static PyObject *member_of(PyObject *owner, const char *name) {
    bool is_class = python.PyType_IsSubtype(python_type_of(owner), python.PyType_Type);
    OWNED own = is_class ? NULL : python.PyObject_GenericGetDict(owner, NULL);
    OWNED key = python.PyUnicode_FromString(name);
    python.PyErr_Clear();
    PyObject *member = own ? python.PyDict_GetItemString(own, name) : NULL;
    return member || !key ? member
                          : python._PyType_Lookup(is_class ? owner : python_type_of(owner), key);
}

// Reading `__dict__` would make Python build one, and slow the object down for good.
PyObject *python_stored_in(PyObject *owner, const char *name) {
    if (!owner) return NULL;
    if (python_type_of(owner) == python.PyDict_Type)
        return python.PyDict_GetItemString(owner, name);
    OWNED key = python.PyUnicode_FromString(name);
    OWNED getter = python.PyUnicode_FromString("__get__");
    PyObject *of_class = key && getter ? python._PyType_Lookup(python_type_of(owner), key) : NULL;
    bool is_computed = of_class && python._PyType_Lookup(python_type_of(of_class), getter);
    OWNED value = key && getter && !is_computed ? python.PyObject_GenericGetAttr(owner, key) : NULL;
    python.PyErr_Clear();
    return value;  // The owner keeps it alive.
}

static bool is_string(PyObject *string, const char *expected) {
    const char *text = python.PyUnicode_AsUTF8AndSize(string, NULL);
    python.PyErr_Clear();
    return text && strcmp(text, expected) == 0;
}

static PyObject *module_named(const char *name) {
    PyObject *modules = python.PyImport_GetModuleDict();
    // A worker that multiprocessing spawns loads the script under this name first.
    PyObject *script =
        strcmp(name, "__main__") == 0 ? python.PyDict_GetItemString(modules, "__mp_main__") : NULL;
    PyObject *its_name = script ? member_of(script, "__name__") : NULL;
    if (its_name && is_string(its_name, "__mp_main__")) return script;
    return python.PyDict_GetItemString(modules, name);
}

PyObject *python_global(const char *module, const char *name) {
    PyObject *found = module_named(module);
    return found ? member_of(found, name) : NULL;
}

static PyObject *unwrapped(PyObject *thing) {
    PyObject *type = python_type_of(thing);
    if (type == python.PyMethod_Type || type == python.PyClassMethod_Type ||
        type == python.PyStaticMethod_Type) {
        OWNED function = python_attribute(thing, "__func__");
        thing = function ?: thing;
    }
    if (python_type_of(thing) == python.PyFunction_Type) return thing;
    return member_of(thing, "__wrapped__") ?: thing;
}

// The name is read through the getter in `type`, because a metaclass could override `__name__`.
static void describe_type(PyObject *thing, char problem[MAX_PROBLEM]) {
    OWNED key = python.PyUnicode_FromString("__name__");
    PyObject *getter = key ? python._PyType_Lookup(python.PyType_Type, key) : NULL;
    OWNED name =
        getter ? python.PyObject_CallMethod(getter, "__get__", "O", python_type_of(thing)) : NULL;
    const char *text = name ? python.PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    snprintf(problem, MAX_PROBLEM, "it is a %s, not a function written in Python", text ?: "value");
}

static PyObject *object_named(const char *name, char problem[MAX_PROBLEM]) {
    char module[MAX_SYMBOL];
    snprintf(module, sizeof module, "%s", name);
    char *rest = module;
    strsep(&rest, ":");
    const char *path = rest ? name + (rest - module) : "";

    PyObject *found = module_named(module);
    if (!found) {
        snprintf(problem, MAX_PROBLEM, "it has not imported %s; a script is called __main__",
                 module);
        return NULL;
    }
    while (found && rest) found = member_of(found, strsep(&rest, "."));
    if (!found) snprintf(problem, MAX_PROBLEM, "%s has no %s", module, path);
    return found;
}

PyObject *python_function_named(const char *name, char problem[MAX_PROBLEM]) {
    PyObject *found = object_named(name, problem);
    if (!found) return NULL;
    found = unwrapped(found);
    if (python_type_of(found) == python.PyFunction_Type) return found;
    describe_type(found, problem);
    return NULL;
}

static bool is_code_named(PyObject *thing, const char *name) {
    return thing && python_type_of(thing) == python.PyCode_Type &&
           is_string(FIELD(PyObject *, thing, python.plan.frames.function), name);
}

// The code of a module's body, if some thread is in the middle of it.
static PyObject *running_body_of(const char *module) {
    const struct frame_layout *layout = &python.plan.frames;
    PyObject *file = python_global(module, "__file__");
    const char *path = file ? python.PyUnicode_AsUTF8AndSize(file, NULL) : NULL;
    python.PyErr_Clear();
    // Without a GIL, the other threads' frames change as we read them.
    if (!path || python.plan.is_free_threaded) return NULL;
    void *thread = python.PyInterpreterState_ThreadHead(python.PyInterpreterState_Main());
    for (; thread; thread = python.PyThreadState_Next(thread)) {
        const void *frame = python_frame_of(thread);
        for (; frame; frame = FIELD(void *, frame, layout->previous)) {
            PyObject *code = frame_object(frame, layout->code);
            if (is_code_named(code, "<module>") &&
                is_string(FIELD(PyObject *, code, layout->file), path))
                return code;
        }
    }
    return NULL;
}

static bool is_body_of_a_class(PyObject *code) {
    OWNED flags = python_attribute(code, "co_flags");
    return flags && !(python.PyLong_AsLong(flags) & CODE_OF_A_FUNCTION);
}

struct definition python_definition_named(const char *name) {
    char module[MAX_SYMBOL], problem[MAX_PROBLEM];
    if (object_named(name, problem)) return (struct definition){0};
    snprintf(module, sizeof module, "%s", name);
    char *rest = module;
    strsep(&rest, ":");
    struct definition found = {0};
    for (PyObject *code = running_body_of(module); code && rest;) {
        const char *part = strsep(&rest, ".");
        OWNED constants = python_attribute(code, "co_consts");
        unsigned matches = 0;
        for (ptrdiff_t i = 0; constants && i < python.PyTuple_Size(constants); i++) {
            if (!is_code_named(python.PyTuple_GetItem(constants, i), part)) continue;
            found = (struct definition){code, i};
            matches++;
        }
        code = matches == 1 ? python.PyTuple_GetItem(constants, found.index) : NULL;
        if (!code || is_body_of_a_class(code) != (rest != NULL)) return (struct definition){0};
    }
    return found;
}
