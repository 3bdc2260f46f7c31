#include "server/forks.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fork_lock.h"
#include "python/instrument.h"
#include "python/python_api.h"
#include "record/capture.h"
#include "server/heirs.h"
#include "server/server.h"
#include "server/stream.h"
#include "sim/simulation.h"

#define PYTHON_3_12 0x030c0000

static bool has_paused_server;  // Under the fork lock.

// From Python 3.12, `os.fork()` prints a warning if the process has another thread just afterwards.
// So the server thread ends before the fork, and starts again once that call has returned. Native
// code may fork without the GIL, and PyGILState_Check() cannot tell once there was a
// subinterpreter.
static bool would_warn(void) {
    return python_is_bound() && python.Py_Version && *python.Py_Version >= PYTHON_3_12 &&
           syscall(SYS_gettid) == getpid() && python.Py_IsInitialized() &&
           python.PyThreadState_GetUnchecked && python.PyThreadState_GetUnchecked();
}

// This asks Python, because the layout of its frames is unknown until a viewer has come.
static bool is_called_from(const PyObject *caller) {
    for (PyObject *frame = python.PyEval_GetFrame(); frame;) {
        frame = python.PyFrame_GetBack(frame);
        python.Py_DecRef(frame);  // It is running, so the interpreter keeps it.
        if (frame && frame == caller) return true;
    }
    return false;
}

// The program's own fork handlers run Python too, and some versions count threads only after them.
// So this waits until the frame that called `os.fork()` has no callee left.
static int resume_after_fork(void *forking_frame) {
    if (!is_called_from(forking_frame) ||
        python.Py_AddPendingCall(resume_after_fork, forking_frame) != 0)
        server_resume();
    return 0;
}

static void before_fork(void) {
    bool is_paused = would_warn() && server_pause();
    fork_lock();
    has_paused_server = is_paused;
}

static void in_parent(void) {
    int saved_errno = errno;
    bool is_paused = has_paused_server;
    fork_unlock();
    if (is_paused && python.Py_AddPendingCall(resume_after_fork, python.PyEval_GetFrame()) != 0)
        server_resume();
    errno = saved_errno;
}

static void in_child(void) {
    int saved_errno = errno;
    bool is_followed = heirs_note_after_fork();
    hooks_forget_after_fork(is_followed);
    instrument_forget_after_fork(is_followed);
    capture_forget_after_fork();
    stream_forget_after_fork();
    simulation_forget_after_fork();
    server_forget_after_fork();
    fork_unlock();
    errno = saved_errno;
}

bool forks_watch(void) {
    static bool is_watching;
    if (!is_watching) is_watching = pthread_atfork(before_fork, in_parent, in_child) == 0;
    return is_watching;
}
