#include "python_lookup.h"

#include <stdio.h>
#include <string.h>

static PyObject *type_of(PyObject *thing) {
    OWNED type = python.PyObject_Type(thing);
    return type;  // The object keeps it alive.
}

static PyObject *module_named(const char *name) {
    return python.PyDict_GetItemString(python.PyImport_GetModuleDict(), name);
}

static PyObject *member_of(PyObject *owner, const char *name) {
    bool is_class = python.PyType_IsSubtype(type_of(owner), python.PyType_Type);
    OWNED own = is_class ? NULL : python.PyObject_GenericGetDict(owner, NULL);
    OWNED key = python.PyUnicode_FromString(name);
    python.PyErr_Clear();
    PyObject *member = own ? python.PyDict_GetItemString(own, name) : NULL;
    return member || !key ? member : python._PyType_Lookup(is_class ? owner : type_of(owner), key);
}

PyObject *python_global(const char *module, const char *name) {
    PyObject *found = module_named(module);
    return found ? member_of(found, name) : NULL;
}

static PyObject *unwrapped(PyObject *thing) {
    PyObject *type = type_of(thing);
    if (type == python.PyMethod_Type || type == python.PyClassMethod_Type ||
        type == python.PyStaticMethod_Type) {
        OWNED function = python_attribute(thing, "__func__");
        thing = function ?: thing;
    }
    if (type_of(thing) == python.PyFunction_Type) return thing;
    return member_of(thing, "__wrapped__") ?: thing;
}

// A class's own name comes from the getter in `type`, which its metaclass could override.
static void describe_type(PyObject *thing, char problem[MAX_PROBLEM]) {
    OWNED key = python.PyUnicode_FromString("__name__");
    PyObject *getter = key ? python._PyType_Lookup(python.PyType_Type, key) : NULL;
    OWNED name = getter ? python.PyObject_CallMethod(getter, "__get__", "O", type_of(thing)) : NULL;
    const char *text = name ? python.PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    snprintf(problem, MAX_PROBLEM, "it is a %s, not a function written in Python", text ?: "value");
}

PyObject *python_function_named(const char *name, char problem[MAX_PROBLEM]) {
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
    if (!found) {
        snprintf(problem, MAX_PROBLEM, "%s has no %s", module, path);
        return NULL;
    }
    found = unwrapped(found);
    if (type_of(found) == python.PyFunction_Type) return found;
    describe_type(found, problem);
    return NULL;
}
