#include "python/span_sinks.h"

#include <string.h>

#include "python/python_lookup.h"
#include "record/spans.h"

#define SPANS_MODULE "liveprof.api.spans"

// The program's own threads call the sinks, so a call that cannot be used counts as dropped, and
// never raises.
static PyObject *finish_call(bool is_counted) {
    if (!is_counted) {
        python.PyErr_Clear();
        count_drop();
    }
    return python_none();
}

static enum span_kind kind_named(const char *kind) {
    if (strcmp(kind, "span") == 0) return USER_SPAN;
    return strcmp(kind, "step") == 0 ? STEP_SPAN : NOT_A_SPAN;
}

static PyObject *count_span(PyObject *self, PyObject *arguments) {
    (void)self;
    const char *kind_name, *name;
    unsigned long long duration;
    bool is_valid = python.PyArg_ParseTuple(arguments, "ssK", &kind_name, &name, &duration);
    enum span_kind kind = is_valid ? kind_named(kind_name) : NOT_A_SPAN;
    if (kind != NOT_A_SPAN) span_count(kind, name, duration);
    return finish_call(kind != NOT_A_SPAN);
}

static PyObject *count_nested_span(PyObject *self, PyObject *arguments) {
    (void)self;
    const char *name;
    unsigned long long duration;
    bool is_valid = python.PyArg_ParseTuple(arguments, "sK", &name, &duration);
    if (is_valid) span_count_nested(name, duration);
    return finish_call(is_valid);
}

static PyObject *begin_span(PyObject *self, PyObject *arguments) {
    (void)self;
    const char *name;
    bool is_valid = python.PyArg_ParseTuple(arguments, "s", &name);
    if (is_valid && threads_are_counting()) span_begin(span_named(USER_SPAN, name));
    return finish_call(is_valid);
}

static struct sink {
    const char *list_name;
    struct python_method method;
    PyObject *function;  // It is never freed, because a call of it may be in progress.
} sinks[] = {
    {"SINKS", {"count_span", count_span, METH_VARARGS, NULL}, NULL},
    {"NESTED_SINKS", {"count_nested_span", count_nested_span, METH_VARARGS, NULL}, NULL},
    {"START_SINKS", {"begin_span", begin_span, METH_VARARGS, NULL}, NULL},
};

static void set_sink(struct sink *sink, bool is_wanted) {
    PyObject *list = python_global(SPANS_MODULE, sink->list_name);
    if (!list) return;  // This version of the package does not have that list.
    if (!sink->function) sink->function = python.PyCFunction_NewEx(&sink->method, NULL, NULL);
    if (!sink->function) return;
    ptrdiff_t index = python.PyList_Size(list) - 1;
    while (index >= 0 && python.PyList_GetItem(list, index) != sink->function) index--;
    if (is_wanted && index < 0) python.PyList_Append(list, sink->function);
    if (!is_wanted && index >= 0) python.PyList_SetSlice(list, index, index + 1, NULL);
}

void span_sinks_set(bool is_wanted) {
    for (size_t i = 0; i < LENGTH(sinks); i++) set_sink(&sinks[i], is_wanted);
}
