#include "python/timed_code.h"

#include <string.h>

#include "python/open_calls.h"

#define SLOT_INVERT 27
#define SLOT_NEGATIVE 30
#define SLOT_POSITIVE 32
#define UNARY_POSITIVE 10
#define UNARY_NEGATIVE 11
#define UNARY_INVERT 15
#define LOAD_CONST 100
#define EXTENDED_ARG 144
#define MAKE_FUNCTION 132
#define STORE_NAME 90
#define TUPLE_LENGTH 16
#define TUPLE_ITEMS 24

static PyObject *starter;  // It is never freed, since a call may begin just as the timing ends.

static const struct timed_function *function_of(const void *frame) {
    EACH_TIMED_FUNCTION (each)
        if (frame && timed_function_runs_in(each, frame)) return each;
    return NULL;
}

// A frame that is cleared without being run, as that of a dead greenlet, has no end to count.
static void stop_timer(PyObject *timer) {
    const void *frame = python_own_frame();
    const struct timed_function *function = function_of(frame);
    if (function && python.PyCapsule_GetPointer(timer, NULL) == frame)
        timed_call_end(function, frame, python.PyErr_Occurred());
}

static PyObject *start_timer(PyObject *self) {
    (void)self;
    const void *frame = python_own_frame();
    const struct timed_function *function = function_of(frame);
    if (!function || !timed_call_begin(function, frame)) return python_none();
    PyObject *timer = python.PyCapsule_New((void *)frame, NULL, stop_timer);
    if (!timer) python.PyErr_Clear();
    return timer ?: python_none();
}

static PyObject *suspend_timer(PyObject *self) {
    (void)self;
    open_call_suspend(python_own_frame());
    return python_none();
}

static PyObject *resume_timer(PyObject *self) {
    (void)self;
    open_call_resume(python_own_frame());
    return python_none();
}

static bool make_starter(void) {
    static const struct {
        int number;
        void *function;
    } slots[] = {{SLOT_POSITIVE, start_timer},
                 {SLOT_NEGATIVE, suspend_timer},
                 {SLOT_INVERT, resume_timer},
                 {0, NULL}};
    static const struct {
        const char *name;
        int size, item_size;
        unsigned flags;
        const void *slots;
    } specification = {"liveprof.Starter", 2 * sizeof(void *), 0, 0, slots};
    OWNED type = starter ? NULL : python.PyType_FromSpec(&specification);
    if (type) starter = python.PyType_GenericAlloc(type, 0);
    return starter;
}

// The result stays valid, because the code object keeps each of these attributes alive.
static struct text part_of(PyObject *code, const char *name) {
    OWNED bytes = python_attribute(code, name);
    char *data;
    ptrdiff_t length;
    if (!bytes || python.PyBytes_AsStringAndSize(bytes, &data, &length))
        return (struct text){"", 0};
    return (struct text){data, (size_t)length};
}

static const char *const PARTS[] = {"co_code", "co_linetable", "co_exceptiontable"};

static bool has_part(PyObject *code, const char *name, struct text expected) {
    struct text part = part_of(code, name);
    return part.length == expected.length && !memcmp(part.bytes, expected.bytes, expected.length);
}

static void ask_for_rewrite(PyObject *code, PyObject *constants, struct packer *answer) {
    pack_array(answer, LENGTH(PARTS) + 1);
    for (size_t i = 0; i < LENGTH(PARTS); i++) {
        struct text part = part_of(code, PARTS[i]);
        uint8_t *copy = pack_zeroed_bytes(answer, part.length);
        if (copy) memcpy(copy, part.bytes, part.length);
    }
    pack_uint(answer, (uint64_t)python.PyTuple_Size(constants));
}

static PyObject *bytes_under(struct cursor map, const char *key) {
    struct text text = unpack_text(unpack_key(map, key));
    return python.PyBytes_FromStringAndSize(text.bytes, (ptrdiff_t)text.length);
}

// Changes the places that `rewrite` lists under this key, from pushing None to pushing the result
// of an operation on the starter.
static bool fill_in(PyObject *code, struct cursor rewrite, const char *key, uint8_t operation,
                    ptrdiff_t index) {
    size_t length = unpack_text(unpack_key(rewrite, "bytecode")).length;
    const uint8_t units[] = {
        EXTENDED_ARG, (uint8_t)(index >> 8), LOAD_CONST, (uint8_t)index, operation, 0};
    struct cursor item;
    for (uint32_t count = unpack_array(unpack_key(rewrite, key), UINT32_MAX, &item); count;
         count--) {
        size_t offset = unpack_uint(unpack_next(&item), length);
        if (*rewrite.failed || offset + sizeof units > length) return false;
        memcpy((char *)code + python.plan.frames.bytecode + offset, units, sizeof units);
    }
    return true;
}

static PyObject *rewritten(PyObject *code, PyObject *constants, struct cursor rewrite) {
    struct text bytecode = unpack_text(unpack_key(rewrite, "bytecode"));
    ptrdiff_t index = python.PyTuple_Size(constants) + 1;
    OWNED depth = python_attribute(code, "co_stacksize");
    OWNED added =
        make_starter() ? python.Py_BuildValue("(OO)", python._Py_NoneStruct, starter) : NULL;
    OWNED all = added ? python.PySequence_Concat(constants, added) : NULL;
    if (!depth || !all) return NULL;

    PyObject *changes =
        python.Py_BuildValue("{sN sN sN sO sl}", "co_code", bytes_under(rewrite, "bytecode"),
                             "co_linetable", bytes_under(rewrite, "line_table"),
                             "co_exceptiontable", bytes_under(rewrite, "exception_table"),
                             "co_consts", all, "co_stacksize", python.PyLong_AsLong(depth) + 2);
    OWNED new = *rewrite.failed ? NULL : python_call_with_keywords(code, "replace", changes);
    OWNED its_constants = python_attribute(new, "co_consts");
    // Reading `co_code` makes Python cache it, so this must happen before we change the private
    // copy.
    if (its_constants != all || !has_part(new, "co_code", bytecode)) return NULL;
    if (!fill_in(new, rewrite, "starts", UNARY_POSITIVE, index) ||
        !fill_in(new, rewrite, "suspensions", UNARY_NEGATIVE, index) ||
        !fill_in(new, rewrite, "resumptions", UNARY_INVERT, index))
        return NULL;
    // The interpreter does not check the index of a constant, so the starter can lie past the end.
    *(ptrdiff_t *)((char *)all + TUPLE_LENGTH) = index;
    if (!has_part(new, "co_code", bytecode)) return NULL;
    python.Py_IncRef(new);
    return new;
}

// Python has no call that changes a tuple which others hold too.
static void set_constant(const struct timed_function *timed, PyObject *code) {
    PyObject **items = (PyObject **)((char *)timed->constants + TUPLE_ITEMS);
    python.Py_IncRef(code);
    python.Py_DecRef(EXCHANGE(items[timed->constant_index], code));
}

bool timed_code_is_stored_plainly(PyObject *outer_code, ptrdiff_t constant_index) {
    struct text bytecode = part_of(outer_code, "co_code");
    const uint8_t *unit = (const uint8_t *)bytecode.bytes, *end = unit + bytecode.length;
    for (ptrdiff_t argument = 0; unit + 4 < end; unit += 2) {
        argument = argument << 8 | unit[1];
        if (unit[0] == LOAD_CONST && argument == constant_index && unit[2] == MAKE_FUNCTION)
            return unit[4] == STORE_NAME || unit[4] == EXTENDED_ARG;
        if (unit[0] != EXTENDED_ARG) argument = 0;
    }
    return false;
}

// The viewer may have made it for the function of this name in another process.
static bool is_made_from(struct cursor rewrite, PyObject *code, PyObject *constants) {
    struct cursor item;
    if (unpack_array(unpack_key(rewrite, "original"), LENGTH(PARTS), &item) != LENGTH(PARTS))
        return false;
    for (size_t i = 0; i < LENGTH(PARTS); i++)
        if (!has_part(code, PARTS[i], unpack_text(unpack_next(&item)))) return false;
    return unpack_uint(unpack_key(rewrite, "constants"), UINT32_MAX) ==
           (uint64_t)python.PyTuple_Size(constants);
}

static bool start(struct timed_function *timed, PyObject *function, PyObject *code,
                  struct cursor spec, struct packer *answer) {
    OWNED constants = python_attribute(code, "co_consts");
    struct cursor rewrite = unpack_key(spec, "rewrite");
    if (!is_present(rewrite) || !is_made_from(rewrite, code, constants)) {
        ask_for_rewrite(code, constants, answer);
        return false;
    }
    OWNED new = rewritten(code, constants, rewrite);
    python.Py_IncRef(timed->own_code = code);
    if (!new || (function && python.PyObject_SetAttrString(function, "__code__", new))) {
        pack_string(answer, "its code could not be replaced");
        return false;
    }
    if (!function) set_constant(timed, new);
    RELEASE(timed->code, new);
    return true;
}

static void stop(struct timed_function *timed, PyObject *function, const PyObject *code) {
    if (function && python.PyFunction_GetCode(function) == code)
        python.PyObject_SetAttrString(function, "__code__", timed->own_code);
    if (timed->constants) set_constant(timed, timed->own_code);
}

static void adopt(struct timed_function *timed, PyObject *function) {
    (void)function;
    set_constant(timed, timed->own_code);
}

const struct timing_method timing_by_code = {start, stop, adopt};
