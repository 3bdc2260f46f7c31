#include "python/timed_frames.h"

#include "python/open_calls.h"

#define STACK_TOP_IN_3_9 72
#define STATE_IN_3_10 108
#define STATE_SUSPENDED (-1)

static bool is_suspended(const void *frame) {
    if (python.plan.minor == 9) return FIELD(void *, frame, STACK_TOP_IN_3_9);
    return FIELD(int8_t, frame, STATE_IN_3_10) == STATE_SUSPENDED;
}

static const struct timed_function *function_of(const void *frame) {
    EACH_TIMED_FUNCTION (each)
        if (timed_function_runs_in(each, frame)) return each;
    return NULL;
}

static PyObject *evaluate(void *thread, const void *frame, int is_throwing) {
    const struct timed_function *function = function_of(frame);
    // A tail call, so that other functions use no more stack than before.
    if (!function) return python._PyEval_EvalFrameDefault(thread, frame, is_throwing);
    if (!is_throwing && FIELD(int, frame, python.plan.frames.instruction) < 0)
        timed_call_begin(function, frame);
    else open_call_resume(frame);
    PyObject *result = python._PyEval_EvalFrameDefault(thread, frame, is_throwing);
    if (is_suspended(frame)) open_call_suspend(frame);
    // It is looked up again, since the timing may have ended meanwhile.
    else if ((function = function_of(frame)))
        timed_call_end(function, frame, result ? NULL : python.PyErr_Occurred());
    return result;
}

static void *evaluator(void) {
    return python._PyInterpreterState_GetEvalFrameFunc(python.PyInterpreterState_Main());
}

static void set_evaluator(void *function) {
    python._PyInterpreterState_SetEvalFrameFunc(python.PyInterpreterState_Main(), function);
}

static void adopt(struct timed_function *timed, PyObject *function) {
    PyObject *closure = python.PyFunction_GetClosure(function);
    timed->cell_count = closure ? (uint32_t)python.PyTuple_Size(closure) : 0;
    for (uint32_t i = 0; i < timed->cell_count; i++)
        timed->identity = hash_pair(timed->identity, (uintptr_t)python.PyTuple_GetItem(closure, i));
}

static bool start(struct timed_function *timed, PyObject *function, PyObject *code,
                  struct cursor spec, struct packer *answer) {
    (void)spec;
    OWNED locals = python_attribute(code, "co_nlocals");
    OWNED own_cells = python_attribute(code, "co_cellvars");
    bool is_free = evaluator() == python._PyEval_EvalFrameDefault || evaluator() == evaluate;
    if (!locals || !own_cells || !is_free) {
        pack_string(answer, "a debugger or a compiler has the hook on frame evaluation");
        return false;
    }
    timed->first_cell = (uint32_t)(python.PyLong_AsLong(locals) + python.PyTuple_Size(own_cells));
    if (function) adopt(timed, function);
    // Frames' cells are read by this code's layout, so its address must not be reused.
    python.Py_IncRef(timed->own_code = code);
    RELEASE(timed->code, code);
    set_evaluator(evaluate);
    return true;
}

// If another tool has taken the hook since, ours stays in its chain, inert.
static void stop(struct timed_function *timed, PyObject *function, const PyObject *code) {
    (void)timed, (void)function, (void)code;
    if (!timed_functions_exist() && evaluator() == evaluate)
        set_evaluator(python._PyEval_EvalFrameDefault);
}

const struct timing_method timing_by_frames = {start, stop, adopt};
