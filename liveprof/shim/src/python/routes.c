#include "python/routes.h"

#include <stdio.h>
#include <string.h>

#include "python/python_lookup.h"
#include "record/spans.h"

struct saved_exception {
    PyObject *type, *value, *traceback;
};

static struct saved_exception save_exception(void) {
    struct saved_exception saved;
    python.PyErr_Fetch(&saved.type, &saved.value, &saved.traceback);
    return saved;
}

static void restore_exception(struct saved_exception *saved) {
    python.PyErr_Restore(saved->type, saved->value, saved->traceback);
}

#define KEEP_EXCEPTION \
    __attribute__((cleanup(restore_exception))) struct saved_exception saved = save_exception()

// Returns NULL for an empty string, and for what is no string.
static const char *text_of(PyObject *string) {
    const char *text = string ? python.PyUnicode_AsUTF8AndSize(string, NULL) : NULL;
    python.PyErr_Clear();
    return text && *text ? text : NULL;
}

static const char *text_in(PyObject *owner, const char *name) {
    return text_of(python_stored_in(owner, name));
}

static uint16_t route_named(const char *method, const char *route) {
    static const char *const methods[] = {"GET",    "POST", "PUT",    "PATCH",
                                          "DELETE", "HEAD", "OPTIONS"};
    const char *known = "OTHER";
    for (size_t i = 0; method && i < LENGTH(methods); i++)
        if (strcmp(method, methods[i]) == 0) known = methods[i];
    char name[MAX_SYMBOL];
    snprintf(name, sizeof name, "%s %s", known, route ?: "(no route)");
    return span_named(ROUTE_SPAN, name);
}

bool route_is_asgi_request(PyObject *scope) {
    KEEP_EXCEPTION;
    return strcmp(text_in(scope, "type") ?: "", "http") == 0 && !python_stored_in(scope, "router");
}

// Older versions of Starlette only leave the handler in the scope.
static const char *name_of_handler(PyObject *handler) {
    if (!handler || python_type_of(handler) != python.PyFunction_Type) return NULL;
    PyObject *code = python.PyFunction_GetCode(handler);
    return text_of(FIELD(PyObject *, code, python.plan.frames.function));
}

// Flask counts such a request itself, and knows its route.
static bool was_passed_to_flask(PyObject *scope) {
    PyObject *mounted = python_stored_in(python_stored_in(scope, "endpoint"), "app");
    OWNED method = mounted ? python.PyUnicode_FromString("wsgi_app") : NULL;
    return method && python._PyType_Lookup(python_type_of(mounted), method);
}

void route_end_asgi(PyObject *scope, struct open_call call) {
    KEEP_EXCEPTION;
    if (was_passed_to_flask(scope)) return;
    // In newer versions of FastAPI, only this has the prefixes of the routers above the route.
    PyObject *included =
        python_stored_in(python_stored_in(scope, "fastapi"), "effective_route_context");
    const char *route = text_in(included, "path")
                            ?: text_in(python_stored_in(scope, "route"), "path")
                                   ?: name_of_handler(python_stored_in(scope, "endpoint"));
    call.span = route_named(text_in(scope, "method"), route);
    open_call_count(call);
}

// A file that is passed through goes to the server as it is, and its response is never closed.
static bool is_streamed(PyObject *response) {
    PyObject *body = python_stored_in(response, "response");
    PyObject *type = body ? python_type_of(body) : NULL;
    return type && type != python.PyList_Type && type != python.PyTuple_Type &&
           python_stored_in(response, "direct_passthrough") != python._Py_TrueStruct;
}

void route_end_wsgi(PyObject *context, PyObject *response, PyObject *error, struct open_call call) {
    KEEP_EXCEPTION;
    PyObject *request =
        python_stored_in(context, "request") ?: python_stored_in(context, "_request");
    const char *route = text_in(python_stored_in(request, "url_rule"), "rule");
    bool will_be_closed = !call.has_raised && is_streamed(response);
    call.span = route_named(text_in(request, "method"), route);
    call.has_raised |= python_is_failure(error);
    if (!will_be_closed || !open_call_put(response, call)) open_call_count(call);
}

void route_end_stream(PyObject *response, uint64_t since) {
    struct open_call call;
    if (response && open_call_take(response, &call) && call.start >= since) open_call_count(call);
}
