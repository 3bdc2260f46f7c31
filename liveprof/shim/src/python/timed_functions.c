#include "python/timed_functions.h"

#include "base/clock.h"
#include "python/routes.h"
#include "python/tasks.h"
#include "record/spans.h"

struct timed_function timed_functions[MAX_TIMED_FUNCTIONS];
uint32_t timed_function_count;

bool timed_functions_exist(void) {
    EACH_TIMED_FUNCTION (each) return true;
    return false;
}

static void begin_range(PyObject *annotation) {
    OWNED arguments = python_attribute(annotation, "init_args");
    // Before nvtx 0.2.11, the message is among the attributes, and may be a registered string.
    OWNED attributes = arguments ? NULL : python_attribute(annotation, "attributes");
    OWNED registered = python_attribute(attributes, "message");
    OWNED string = python_attribute(registered, "string");
    PyObject *message = arguments ? python.PyTuple_GetItem(arguments, 0) : string ?: registered;
    const char *name = message ? python.PyUnicode_AsUTF8AndSize(message, NULL) : NULL;
    python.PyErr_Clear();
    if (ranges_want_nvtx()) task_push_range(annotation, nvtx_range_named(name));
}

bool timed_function_runs_in(const struct timed_function *function, const void *frame) {
    const struct frame_layout *layout = &python.plan.frames;
    if (function->code != frame_object(frame, layout->code)) return false;
    if (!function->identity) return true;
    if (layout->callee) return function->identity == (uintptr_t)frame_object(frame, layout->callee);
    const uint64_t *cells = &FIELD(uint64_t, frame, layout->first_local) + function->first_cell;
    uint64_t identity = 0;
    for (uint32_t i = 0; i < function->cell_count; i++) identity = hash_pair(identity, cells[i]);
    return identity == function->identity;
}

// Whether another call of the function has led to this one.
static bool is_nested(const struct timed_function *function, const void *frame) {
    while ((frame = FIELD(void *, frame, python.plan.frames.previous)))
        if (timed_function_runs_in(function, frame)) return true;
    return false;
}

// Returns NULL if that variable has no value.
static PyObject *variable(const struct timed_function *function, const void *frame,
                          unsigned which) {
    uint32_t offset = function->variables[which] * (uint32_t)sizeof(PyObject *);
    return frame_object(frame, python.plan.frames.first_local + offset);
}

// What a request does once its response has been sent is no part of its latency.
static void end_request_around(const void *frame) {
    while ((frame = FIELD(void *, frame, python.plan.frames.previous))) {
        EACH_TIMED_FUNCTION (each)
            if (each->role == SERVES_ASGI && timed_function_runs_in(each, frame))
                timed_call_end(each, frame, NULL);
    }
}

bool timed_call_begin(const struct timed_function *function, const void *frame) {
    if (!threads_are_counting()) return false;
    struct open_call call = {.span = function->span};
    switch (function->role) {
    case STARTS_RANGE:
        begin_range(variable(function, frame, 0));
        return false;
    case ENDS_RANGE:
        task_pop_range(variable(function, frame, 0));
        return false;
    case ENDS_STREAM:
        route_end_stream(variable(function, frame, 0), function->since);
        return false;
    case FOLLOWS_RESPONSE:
        end_request_around(frame);
        return false;
    case SERVES_ASGI:
        if (!route_is_asgi_request(variable(function, frame, 0))) return false;
        break;
    case IS_SPAN:
        span_begin(function->span);
        call.is_nested = is_nested(function, frame);
        break;
    case SERVES_WSGI:
    case LOADS_APPLICATION:
        break;
    }
    call.start = clock_fast();
    return open_call_put(frame, call);
}

void timed_call_end(const struct timed_function *function, const void *frame, PyObject *exception) {
    struct open_call call;
    if (!open_call_take(frame, &call) || call.start < function->since) return;
    call.has_raised = python_is_failure(exception);
    if (function->role == IS_SPAN) open_call_count(call);
    else if (function->role == SERVES_ASGI) route_end_asgi(variable(function, frame, 0), call);
    else if (function->role == SERVES_WSGI)
        route_end_wsgi(variable(function, frame, 0), variable(function, frame, 1),
                       variable(function, frame, 2), call);
    else if (function->role == LOADS_APPLICATION && !exception)
        function->on_loaded(function->owners);
}
