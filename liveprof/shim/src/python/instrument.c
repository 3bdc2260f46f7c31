#include "python/instrument.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/fork_lock.h"
#include "base/own_thread.h"
#include "python/python_lookup.h"
#include "python/span_sinks.h"
#include "python/timed_code.h"
#include "python/timed_events.h"
#include "python/timed_frames.h"
#include "record/budget.h"
#include "record/spans.h"

// The fork lock guards these.
static struct job {
    bool is_waiting, is_answered;
    uint64_t serial;
    struct packer request;  // An empty request withdraws the last one.
    struct packer answers;
} jobs[MAX_OWNERS];
static uint32_t users;  // The owners that have asked for anything.
static bool has_thread;
static void (*announce)(void);

// The GIL guards these.
static uint32_t span_owners;
static bool stays_in_child;
static struct packer standing_requests[MAX_OWNERS];

static const struct timing_method *method(void) {
    if (python.plan.minor >= 12) return &timing_by_events;
    return python.plan.minor == 11 ? &timing_by_code : &timing_by_frames;
}

static void set_span_owners(uint32_t owners) {
    span_owners = owners;
    span_sinks_set(owners);
}

// A new reference, or NULL if the program has dropped it, or has not defined it yet.
static PyObject *function_of(const struct timed_function *timed) {
    if (!timed->weak_reference) return NULL;
    OWNED function = python.PyObject_CallObject(timed->weak_reference, NULL);
    if (function == python._Py_NoneStruct) return NULL;
    python.Py_IncRef(function);
    return function;
}

static void clear(struct timed_function *timed) {
    python.Py_DecRef(timed->weak_reference);
    python.Py_DecRef(timed->own_code);
    python.Py_DecRef(timed->constants);
    *timed = (struct timed_function){0};
}

// For an entry that began with the code alone: ties it to its function, if that exists by now.
static void adopt_if_defined(struct timed_function *timed) {
    char problem[MAX_PROBLEM];
    PyObject *function = timed->constants ? python_function_named(timed->name, problem) : NULL;
    if (!function || python.PyFunction_GetCode(function) != timed->code) return;
    if (!(timed->weak_reference = python.PyWeakref_NewRef(function, NULL))) return;
    method()->adopt(timed, function);
    python.Py_DecRef(EXCHANGE(timed->constants, NULL));
}

static void remove_owners(struct timed_function *timed, uint32_t owners) {
    if ((timed->owners &= ~owners)) return;
    adopt_if_defined(timed);
    OWNED function = function_of(timed);
    method()->stop(timed, function, EXCHANGE(timed->code, NULL));
    python.PyErr_Clear();
    clear(timed);
}

static PyObject *after_fork(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    if (!stays_in_child) {
        EACH_TIMED_FUNCTION (each) remove_owners(each, ~0u);
        users = 0;
    }
    // Sinks that stay are added again, because the package may empty its lists in a child.
    if (span_owners) set_span_owners(stays_in_child ? span_owners : 0);
    python.PyErr_Clear();
    return python_none();
}

static bool watch_forks(void) {
    static struct python_method handling = {"liveprof_after_fork", after_fork, METH_NOARGS, NULL};
    static bool is_watching;
    if (is_watching) return true;
    PyObject *handler = python.PyCFunction_NewEx(&handling, NULL, NULL);
    PyObject *keywords = python.Py_BuildValue("{sN}", "after_in_child", handler);
    PyObject *posix = python.PyDict_GetItemString(python.PyImport_GetModuleDict(), "posix");
    return is_watching =
               python_succeeded(python_call_with_keywords(posix, "register_at_fork", keywords));
}

// Before 3.12, making any container can start a collection, and with it the program's finalizers.
static bool set_gc_enabled(bool is_enabled) {
    if (python.plan.minor >= 12) return false;
    if (python.PyGC_Disable) return is_enabled ? python.PyGC_Enable() : python.PyGC_Disable();
    int *flag = (int *)((char *)python.PyInterpreterState_Main() + python.plan.collector_switch);
    return EXCHANGE(*flag, is_enabled);
}

struct gil_scope {
    bool has_gil, was_collecting;
    int gil_state;
};

static struct gil_scope begin_gil_scope(void) {
    if (python_is_finalizing()) return (struct gil_scope){0};
    int gil_state = python.PyGILState_Ensure();
    return (struct gil_scope){true, set_gc_enabled(false), gil_state};
}

static void end_gil_scope(struct gil_scope *gil_scope) {
    python.PyErr_Clear();  // The error is never printed, since the target's stderr is not ours.
    if (gil_scope->was_collecting) set_gc_enabled(true);
    python.PyGILState_Release(gil_scope->gil_state);
    gil_scope->has_gil = false;
}

#define WITH_GIL                                                            \
    for (struct gil_scope gil_scope = begin_gil_scope(); gil_scope.has_gil; \
         end_gil_scope(&gil_scope))

static struct timed_function *entry_of(PyObject *function) {
    EACH_TIMED_FUNCTION (each) {
        adopt_if_defined(each);
        OWNED its_function = function_of(each);
        if (its_function == function && each->code == python.PyFunction_GetCode(function))
            return each;
    }
    return NULL;
}

static void run_jobs_again(uint32_t owners);

static enum function_role role_in(struct cursor spec) {
    static const char *const names[] = {
        [STARTS_RANGE] = "range start", [ENDS_RANGE] = "range end",
        [SERVES_ASGI] = "asgi",         [SERVES_WSGI] = "wsgi",
        [ENDS_STREAM] = "stream end",   [FOLLOWS_RESPONSE] = "background",
        [LOADS_APPLICATION] = "loader",
    };
    struct text role = unpack_text(unpack_key(spec, "role"));
    for (size_t i = STARTS_RANGE; i < LENGTH(names); i++)
        if (text_equals(role, names[i])) return (enum function_role)i;
    return IS_SPAN;
}

static bool find_variables(struct timed_function *timed, PyObject *code, struct cursor spec) {
    OWNED names = python_attribute(code, "co_varnames");
    struct cursor item;
    uint32_t count = unpack_array(unpack_key(spec, "variables"), MAX_VARIABLES, &item);
    for (uint32_t i = 0; i < count; i++) {
        char name[MAX_SYMBOL];
        unpack_string(unpack_next(&item), name, sizeof name);
        OWNED wanted = python.PyUnicode_FromString(name);
        ptrdiff_t index = names && wanted ? python.PySequence_Index(names, wanted) : -1;
        if (index < 0) return false;
        timed->variables[i] = (uint32_t)index;
    }
    return true;
}

// If the table is full, this packs an answer and returns NULL.
static struct timed_function *new_entry(const char *name, struct cursor spec,
                                        struct packer *answer) {
    uint32_t index = 0;
    while (index < timed_function_count && timed_functions[index].code) index++;
    if (index == MAX_TIMED_FUNCTIONS) {
        pack_string(answer, "too many functions are being timed");
        return NULL;
    }
    if (index == timed_function_count) STORE(timed_function_count, index + 1);
    struct timed_function *timed = &timed_functions[index];
    timed->role = role_in(spec);
    timed->on_loaded = run_jobs_again;
    if (timed->role == IS_SPAN) timed->span = span_named(FUNCTION_SPAN, name);
    snprintf(timed->name, sizeof timed->name, "%s", name);
    timed->since = clock_fast();
    return timed;
}

// `function` is NULL for code that is still only a constant.
static struct timed_function *start_timing(struct timed_function *timed, PyObject *function,
                                           PyObject *code, struct cursor spec,
                                           struct packer *answer) {
    if (function) timed->weak_reference = python.PyWeakref_NewRef(function, NULL);
    if ((function && !timed->weak_reference) || !watch_forks())
        pack_string(answer, "Python has no memory to spare");
    else if (!find_variables(timed, code, spec))
        pack_string(answer, "this version of it lacks a variable that liveprof reads");
    else if (method()->start(timed, function, code, spec, answer)) return timed;
    clear(timed);
    return NULL;
}

static struct timed_function *time_function(PyObject *found, const char *name, struct cursor spec,
                                            struct packer *answer) {
    python.Py_IncRef(found);  // The program's audit hooks could let the GIL pass.
    OWNED function = found;
    struct timed_function *timed = entry_of(function);
    if (timed) pack_nil(answer);
    else if ((timed = new_entry(name, spec, answer)) &&
             (timed =
                  start_timing(timed, function, python.PyFunction_GetCode(function), spec, answer)))
        pack_bool(answer, false);
    return timed;
}

// Times the code before it becomes a function, since the first call can follow the `def` at once.
static struct timed_function *time_definition(struct definition definition, const char *name,
                                              struct cursor spec, struct packer *answer) {
    OWNED constants = python_attribute(definition.outer_code, "co_consts");
    PyObject *code = python.PyTuple_GetItem(constants, definition.index);
    struct timed_function *timed = NULL;
    EACH_TIMED_FUNCTION (each)
        if (each->code == code) timed = each;
    if (!timed && (timed = new_entry(name, spec, answer))) {
        python.Py_IncRef(timed->constants = constants);
        timed->constant_index = definition.index;
        timed = start_timing(timed, NULL, code, spec, answer);
    }
    if (timed) pack_bool(answer, true);
    return timed;
}

// Packs one answer. Returns the function's entry, or NULL if it is not being timed.
static struct timed_function *answer_spec(struct cursor spec, struct packer *answer) {
    char name[MAX_SYMBOL], problem[MAX_PROBLEM];
    unpack_string(unpack_key(spec, "name"), name, sizeof name);
    PyObject *found = python_function_named(name, problem);
    if (found) return time_function(found, name, spec, answer);
    struct definition definition = python_definition_named(name);
    if (definition.outer_code && role_in(spec) == IS_SPAN &&
        (method() != &timing_by_code ||
         timed_code_is_stored_plainly(definition.outer_code, definition.index)))
        return time_definition(definition, name, spec, answer);
    pack_string(answer, problem);
    return NULL;
}

static void keep_standing(unsigned index, const struct packer *request) {
    WITH_GIL {
        packer_free(&standing_requests[index]);
        if (request->length)
            packer_append(&standing_requests[index], request->bytes, request->length);
    }
}

static void run_job(uint32_t owner, const struct packer *request, struct packer *answers) {
    bool has_failed = false, is_kept[MAX_TIMED_FUNCTIONS] = {0};
    struct cursor map = {request->bytes, request->bytes + request->length, &has_failed}, item;
    bool wants_spans = request->length && unpack_bool(unpack_key(map, "spans"));
    uint32_t count =
        request->length ? unpack_array(unpack_key(map, "functions"), UINT32_MAX, &item) : 0;
    pack_array(answers, count);
    for (; count; count--) {
        WITH_GIL {
            struct timed_function *timed = answer_spec(unpack_next(&item), answers);
            if (!timed) continue;
            timed->owners |= owner;
            is_kept[timed - timed_functions] = true;
        }
    }
    EACH_TIMED_FUNCTION (each) {
        if (!(each->owners & owner) || is_kept[each - timed_functions]) continue;
        WITH_GIL remove_owners(each, owner);
    }
    if (wants_spans != !!(span_owners & owner)) {
        WITH_GIL if (watch_forks()) set_span_owners(span_owners ^ owner);
    }
    answers->failed |= has_failed || python_is_finalizing();
}

// Carries out these owners' latest requests once more, on the program's thread. A worker that has
// just loaded its application must not wait for a viewer.
static void run_jobs_again(uint32_t owners) {
    // Without a GIL, nothing would keep this apart from a job on our own thread.
    for (unsigned index = 0; index < MAX_OWNERS && !python.plan.is_free_threaded; index++) {
        const struct packer *standing = &standing_requests[index];
        if (!(owners >> index & 1) || !standing->length) continue;
        struct packer request = {0}, answers = {0};
        packer_append(&request, standing->bytes, standing->length);
        if (!request.failed && !standing->failed) run_job(1u << index, &request, &answers);
        packer_free(&request);
        packer_free(&answers);
    }
}

// Returns false if no job is waiting. The thread must then end.
static bool do_next_job(void) {
    fork_lock();
    struct job *job = jobs;
    while (job < jobs + MAX_OWNERS && !job->is_waiting) job++;
    if (job == jobs + MAX_OWNERS) {
        STORE(has_thread, false);
        fork_unlock();
        return false;
    }
    struct job taken = {.serial = job->serial, .request = job->request};
    *job = (struct job){.serial = job->serial};
    void (*on_done)(void) = announce;
    fork_unlock();

    keep_standing((unsigned)(job - jobs), &taken.request);
    run_job(1u << (job - jobs), &taken.request, &taken.answers);
    fork_lock();
    bool is_awaited = job->serial == taken.serial && taken.request.length;
    if (is_awaited)
        *job = (struct job){.is_answered = true, .serial = job->serial, .answers = taken.answers};
    else packer_free(&taken.answers);
    fork_unlock();
    packer_free(&taken.request);
    if (is_awaited) on_done();
    return true;
}

static void *do_jobs(void *unused) {
    prctl(PR_SET_NAME, "liveprof-python");
    while (do_next_job()) continue;
    budget_add_own_work(clock_of_thread());
    return unused;
}

// The caller holds the fork lock. Returns false if no thread could be started; the job then waits
// for the thread of a later one.
static bool queue(unsigned owner, struct packer request) {
    struct job *job = &jobs[owner];
    packer_free(&job->request);
    packer_free(&job->answers);
    *job = (struct job){.is_waiting = true, .serial = job->serial + 1, .request = request};
    if (!has_thread) STORE(has_thread, own_thread_start(do_jobs));
    return has_thread;
}

const char *instrument_ask(unsigned owner, struct cursor request, void (*on_done)(void)) {
    if (!python_is_known()) return NO_KNOWN_PYTHON;
    struct packer copy = {0};
    packer_append(&copy, request.at, (size_t)(request.end - request.at));
    fork_lock();
    announce = on_done;
    users |= 1u << owner;
    bool has_started = !copy.failed && queue(owner, copy);
    fork_unlock();
    return has_started ? NULL : "the process may not start another thread";
}

bool instrument_take_answers(unsigned owner, struct packer *answers) {
    fork_lock();
    struct job *job = &jobs[owner];
    bool is_answered = job->is_answered;
    if (is_answered) {
        *answers = job->answers;
        *job = (struct job){.serial = job->serial};
    }
    fork_unlock();
    return is_answered;
}

void instrument_withdraw(uint32_t owners) {
    fork_lock();
    for (unsigned owner = 0; owner < MAX_OWNERS; owner++)
        if ((owners & users) >> owner & 1) queue(owner, (struct packer){0});
    users &= ~owners;
    fork_unlock();
}

bool instrument_has_thread(void) {
    return LOAD(has_thread);
}

void instrument_forget_after_fork(bool stays) {
    // The jobs' buffers may have been in the middle of a change, so they are leaked.
    for (struct job *job = jobs; job < jobs + MAX_OWNERS; job++) *job = (struct job){0};
    has_thread = false;
    stays_in_child = stays;
    // A withdrawal may have been under way.
    users |= span_owners;
    EACH_TIMED_FUNCTION (each) users |= each->owners;
}
