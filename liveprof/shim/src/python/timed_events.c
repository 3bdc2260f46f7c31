#include "python/timed_events.h"

#include "python/open_calls.h"

#define PY_START 1
#define PY_RESUME 2
#define PY_RETURN 4
#define PY_YIELD 8
#define LOCAL_EVENTS (PY_START | PY_RESUME | PY_RETURN | PY_YIELD)
#define EXCEPTION_ARGUMENT 2
#define NO_TOOL (-1)

static int tool = NO_TOOL;

// The frame that an event is about is the thread's innermost.

static PyObject *on_start(PyObject *self, PyObject *const *arguments, ptrdiff_t count) {
    (void)self, (void)arguments, (void)count;
    const void *frame = python_own_frame();
    EACH_TIMED_FUNCTION (each)
        if (frame && timed_function_runs_in(each, frame)) timed_call_begin(each, frame);
    return python_none();
}

static PyObject *end_call(PyObject *exception) {
    const void *frame = python_own_frame();
    EACH_TIMED_FUNCTION (each)
        if (frame && timed_function_runs_in(each, frame)) timed_call_end(each, frame, exception);
    return python_none();
}

static PyObject *on_return(PyObject *self, PyObject *const *arguments, ptrdiff_t count) {
    (void)self, (void)arguments, (void)count;
    return end_call(NULL);
}

static PyObject *on_unwind(PyObject *self, PyObject *const *arguments, ptrdiff_t count) {
    (void)self;
    return end_call(count > EXCEPTION_ARGUMENT ? arguments[EXCEPTION_ARGUMENT] : NULL);
}

static PyObject *on_yield(PyObject *self, PyObject *const *arguments, ptrdiff_t count) {
    (void)self, (void)arguments, (void)count;
    open_call_suspend(python_own_frame());
    return python_none();
}

static PyObject *on_resume(PyObject *self, PyObject *const *arguments, ptrdiff_t count) {
    (void)self, (void)arguments, (void)count;
    open_call_resume(python_own_frame());
    return python_none();
}

#define MONITORING(method, ...) \
    python_succeeded(           \
        python.PyObject_CallMethod(python.PySys_GetObject("monitoring"), method, __VA_ARGS__))

// The numbers of these events differ between versions. They can only be enabled for all code.
static int global_event(const char *name) {
    OWNED events = python_attribute(python.PySys_GetObject("monitoring"), "events");
    OWNED number = python_attribute(events, name);
    return number ? (int)python.PyLong_AsLong(number) : 0;
}

static bool set_callback(int event, struct python_method *method, bool is_wanted) {
    OWNED callback = is_wanted ? python.PyCFunction_NewEx(method, NULL, NULL) : python_none();
    return callback && MONITORING("register_callback", "iiO", tool, event, callback);
}

static bool set_callbacks(bool are_wanted) {
    static struct python_method starting = {"liveprof_start", on_start, METH_FASTCALL, NULL};
    static struct python_method resuming = {"liveprof_resume", on_resume, METH_FASTCALL, NULL};
    static struct python_method returning = {"liveprof_return", on_return, METH_FASTCALL, NULL};
    static struct python_method yielding = {"liveprof_yield", on_yield, METH_FASTCALL, NULL};
    static struct python_method unwinding = {"liveprof_unwind", on_unwind, METH_FASTCALL, NULL};
    return set_callback(PY_START, &starting, are_wanted) &&
           set_callback(PY_RESUME, &resuming, are_wanted) &&
           set_callback(PY_RETURN, &returning, are_wanted) &&
           set_callback(PY_YIELD, &yielding, are_wanted) &&
           set_callback(global_event("PY_THROW"), &resuming, are_wanted) &&
           set_callback(global_event("PY_UNWIND"), &unwinding, are_wanted);
}

static void free_tool_if_idle(void) {
    if (tool == NO_TOOL || timed_functions_exist()) return;
    MONITORING("set_events", "ii", tool, 0);
    set_callbacks(false);
    MONITORING("free_tool_id", "i", tool);
    tool = NO_TOOL;
}

static bool claim_tool(void) {
    // The other ids are set aside for debuggers, coverage, profilers and optimizers.
    for (int id = 4; tool == NO_TOOL && id >= 3; id--)
        if (MONITORING("use_tool_id", "is", id, "liveprof")) tool = id;
    return tool != NO_TOOL && set_callbacks(true) &&
           MONITORING("set_events", "ii", tool,
                      global_event("PY_THROW") | global_event("PY_UNWIND"));
}

static bool start(struct timed_function *timed, PyObject *function, PyObject *code,
                  struct cursor spec, struct packer *answer) {
    (void)spec;
    if ((tool == NO_TOOL && !claim_tool()) ||
        !MONITORING("set_local_events", "iOi", tool, code, LOCAL_EVENTS)) {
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
