#include "python/timed_events.h"

#define PY_START 1
#define PY_RETURN 4
#define NO_TOOL (-1)

static int tool = NO_TOOL;

// The frame that an event is about is the thread's innermost.
static void report(void (*note)(const struct timed_function *, const void *)) {
    const void *frame = python_own_frame();
    if (!frame) return;
    EACH_TIMED_FUNCTION (each)
        if (timed_function_runs_in(each, frame)) note(each, frame);
}

static PyObject *on_start(PyObject *self, PyObject *const *arguments, ptrdiff_t count) {
    (void)self, (void)arguments, (void)count;
    report(timed_call_begin);
    return python_none();
}

static PyObject *on_end(PyObject *self, PyObject *const *arguments, ptrdiff_t count) {
    (void)self, (void)arguments, (void)count;
    report(timed_call_end);
    return python_none();
}

#define MONITORING(method, ...) \
    python_succeeded(           \
        python.PyObject_CallMethod(python.PySys_GetObject("monitoring"), method, __VA_ARGS__))

// The event's number differs between versions, and it can only be enabled for all code at once.
static int unwind_event(void) {
    OWNED events = python_attribute(python.PySys_GetObject("monitoring"), "events");
    OWNED number = python_attribute(events, "PY_UNWIND");
    return number ? (int)python.PyLong_AsLong(number) : 0;
}

static bool set_callbacks(PyObject *start, PyObject *end) {
    return MONITORING("register_callback", "iiO", tool, PY_START, start) &&
           MONITORING("register_callback", "iiO", tool, PY_RETURN, end) &&
           MONITORING("register_callback", "iiO", tool, unwind_event(), end);
}

static void free_tool_if_idle(void) {
    if (tool == NO_TOOL || timed_functions_exist()) return;
    MONITORING("set_events", "ii", tool, 0);
    set_callbacks(python._Py_NoneStruct, python._Py_NoneStruct);
    MONITORING("free_tool_id", "i", tool);
    tool = NO_TOOL;
}

static bool claim_tool(void) {
    static struct python_method starting = {"liveprof_start", on_start, METH_FASTCALL, NULL};
    static struct python_method ending = {"liveprof_end", on_end, METH_FASTCALL, NULL};
    // The other ids are set aside for debuggers, coverage, profilers and optimizers.
    for (int id = 4; tool == NO_TOOL && id >= 3; id--)
        if (MONITORING("use_tool_id", "is", id, "liveprof")) tool = id;
    OWNED start = python.PyCFunction_NewEx(&starting, NULL, NULL);
    OWNED end = python.PyCFunction_NewEx(&ending, NULL, NULL);
    return tool != NO_TOOL && start && end && set_callbacks(start, end) &&
           MONITORING("set_events", "ii", tool, unwind_event());
}

static bool start(struct timed_function *timed, PyObject *function, PyObject *code,
                  struct cursor spec, struct packer *answer) {
    (void)spec;
    if ((tool == NO_TOOL && !claim_tool()) ||
        !MONITORING("set_local_events", "iOi", tool, code, PY_START | PY_RETURN)) {
        free_tool_if_idle();
        pack_string(answer, "other tools have taken the free places in sys.monitoring");
        return false;
    }
    timed->identity = (uintptr_t)function;
    RELEASE(timed->code, code);
    return true;
}

static void stop(struct timed_function *timed, PyObject *function, const PyObject *code) {
    bool is_shared = false;
    EACH_TIMED_FUNCTION (other) is_shared |= other->code == code;
    bool is_alive = timed->constants || (function && python.PyFunction_GetCode(function) == code);
    if (is_alive && !is_shared) MONITORING("set_local_events", "iOi", tool, code, 0);
    free_tool_if_idle();
}

static void adopt(struct timed_function *timed, PyObject *function) {
    timed->identity = (uintptr_t)function;
}

const struct timing_method timing_by_events = {start, stop, adopt};
