#include "python_guest.h"

#include <pthread.h>
#include <string.h>

#include "budget.h"
#include "clock.h"
#include "nvtx.h"
#include "python_api.h"
#include "spans.h"
#include "threads.h"

#define PY_EVAL_INPUT 258
#define METH_VARARGS 1
#define METH_NOARGS 4
#define PAUSE (6 * MILLISECOND)
#define EXIT_PATIENCE (500 * MILLISECOND)

enum state { IDLE, RUNNING, DONE };

static struct {
    enum state state;
    bool is_cancelled;
    struct packer expression;
    struct packer result;
    void (*on_done)(void);
} job;

// Lasts as long as the process, so guest code can keep what it has compiled and found.
static PyObject *namespace;

// `pause()` lets the target's threads have the GIL, and returns whether to go on. It is ours
// because libraries such as gevent replace `time.sleep`.
static PyObject *pause_guest(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    void *thread_state = python.PyEval_SaveThread();
    clock_sleep(PAUSE);
    python.PyEval_RestoreThread(thread_state);
    return python.PyBool_FromLong(!LOAD(job.is_cancelled) && !python_is_exiting());
}

// After its exit handlers, Python frees the frames of other threads and ends any that asks for the
// GIL. A hook reading a frame would crash, and a guest inside C++ code would abort the process.
static PyObject *before_python_exits(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    python_note_exit();
    if (threads_epoch() || ACQUIRE(job.state) == RUNNING) {
        void *thread_state = python.PyEval_SaveThread();
        uint64_t deadline = clock_monotonic() + EXIT_PATIENCE;
        while (ACQUIRE(job.state) == RUNNING && clock_monotonic() < deadline)
            clock_sleep(MILLISECOND);
        threads_await_hooks(EXIT_PATIENCE);
        python.PyEval_RestoreThread(thread_state);
    }
    return python.PyBool_FromLong(true);
}

// `count_span(kind, name, nanoseconds)` is called by the target's own threads, so it never raises.
static PyObject *count_span(PyObject *self, PyObject *arguments) {
    (void)self;
    const char *kind, *name;
    unsigned long long duration;
    bool is_valid = python.PyArg_ParseTuple(arguments, "ssK", &kind, &name, &duration);
    if (is_valid) {
        span_count(kind, name, duration);
    } else {
        python.PyErr_Clear();
        count_drop();
    }
    return python.PyBool_FromLong(is_valid);
}

// `mark_range(range, name)` begins one, and `mark_range(range)` ends it. It never raises either.
static PyObject *mark_range(PyObject *self, PyObject *arguments) {
    (void)self;
    const void *range = NULL;
    const char *name = NULL;
    if (!python.PyArg_ParseTuple(arguments, "O|s", &range, &name)) {
        python.PyErr_Clear();
        name = "";
    }
    if (name) nvtx_begin(range, name);
    else nvtx_end(range);
    return python.PyBool_FromLong(true);
}

static bool define(PyObject *globals, struct python_method *method) {
    PyObject *function = python.PyCFunction_NewEx(method, NULL, NULL);
    bool is_defined = function && python.PyDict_SetItemString(globals, method->name, function) == 0;
    python.Py_DecRef(function);
    return is_defined;
}

static PyObject *evaluate(const char *expression, PyObject *globals) {
    return python.PyRun_StringFlags(expression, PY_EVAL_INPUT, globals, globals, NULL);
}

static PyObject *create_namespace(void) {
    static struct python_method pause = {"pause", pause_guest, METH_NOARGS, NULL};
    static struct python_method on_exit = {"liveprof_exit", before_python_exits, METH_NOARGS, NULL};
    static struct python_method count = {"count_span", count_span, METH_VARARGS, NULL};
    static struct python_method range = {"mark_range", mark_range, METH_VARARGS, NULL};
    PyObject *globals = python.PyDict_New();
    PyObject *registered = NULL;
    if (globals && define(globals, &pause) && define(globals, &on_exit) &&
        define(globals, &count) && define(globals, &range) &&
        python.PyDict_SetItemString(globals, "__builtins__", python.PyEval_GetBuiltins()) == 0)
        registered = evaluate("__import__('atexit').register(liveprof_exit)", globals);
    python.Py_DecRef(registered ? registered : globals);
    return registered ? globals : NULL;
}

static void run_with_gil(void) {
    if (!namespace) RELEASE(namespace, create_namespace());
    PyObject *value = namespace ? evaluate((const char *)job.expression.bytes, namespace) : NULL;
    ptrdiff_t length = 0;
    const char *text = value ? python.PyUnicode_AsUTF8AndSize(value, &length) : NULL;
    if (text) packer_append(&job.result, text, (size_t)length);
    else job.result.failed = true;
    python.Py_DecRef(value);
    // Cleared, never printed: the target's stderr is not ours.
    python.PyErr_Clear();
}

static void *run_job(void *unused) {
    thread_mark_ours();
    if (!python_is_exiting() && python.Py_IsInitialized()) {
        int gil = python.PyGILState_Ensure();
        run_with_gil();
        python.PyGILState_Release(gil);
    } else {
        job.result.failed = true;
    }
    budget_add_own_work(clock_of_thread());
    void (*on_done)(void) = job.on_done;
    RELEASE(job.state, DONE);
    on_done();
    return unused;
}

const char *guest_start(const char *library, struct text expression, void (*on_done)(void)) {
    if (!python_find(library)) return "the process does not export Python's C API";
    packer_free(&job.expression);
    packer_append(&job.expression, expression.bytes, expression.length);
    packer_append(&job.expression, "", 1);
    if (job.expression.failed) return "out of memory";

    job.on_done = on_done;
    STORE(job.is_cancelled, false);
    // A full barrier: either the exit handler sees this job, or the job sees the exit.
    (void)EXCHANGE(job.state, RUNNING);
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_job, NULL) != 0) {
        RELEASE(job.state, IDLE);
        return "the process may not start another thread";
    }
    pthread_detach(thread);
    return NULL;
}

bool guest_is_busy(void) {
    return ACQUIRE(job.state) != IDLE;
}

void guest_cancel(void) {
    STORE(job.is_cancelled, true);
}

bool guest_finish(struct packer *result) {
    if (ACQUIRE(job.state) != DONE) return false;
    *result = job.result;
    job.result = (struct packer){0};
    packer_free(&job.expression);
    RELEASE(job.state, IDLE);
    return true;
}

bool guest_watches_exit(void) {
    return ACQUIRE(namespace);
}

void guest_forget_after_fork(void) {
    // Its buffers may have been in the middle of a change, so they are left behind.
    memset(&job, 0, sizeof job);
}
