#include "python/timed_code.h"

#include <string.h>

#include "base/clock.h"
#include "record/spans.h"

#define SLOT_POSITIVE 32
#define UNARY_POSITIVE 10
#define LOAD_CONST 100
#define EXTENDED_ARG 144
#define MAKE_FUNCTION 132
#define STORE_NAME 90
#define TUPLE_LENGTH 16
#define TUPLE_ITEMS 24
#define NESTED_FLAG 0x10000  // A timer's context is its span's id plus this flag.

static PyObject *starter;  // It is never freed, since a call may begin just as the timing ends.

static void stop_timer(PyObject *timer) {
    uint64_t start = (uintptr_t)python.PyCapsule_GetPointer(timer, NULL);
    uintptr_t context = (uintptr_t)python.PyCapsule_GetContext(timer);
    span_add((uint16_t)context, clock_between(start, clock_fast()), context & NESTED_FLAG);
}

static PyObject *start_timer(PyObject *self) {
    (void)self;
    const void *frame = python_own_frame();
    EACH_TIMED_FUNCTION (each) {
        if (!frame || !timed_function_runs_in(each, frame)) continue;
        if (!timed_function_entered(each, frame)) break;
        uintptr_t context = each->span | (timed_call_is_nested(each, frame) ? NESTED_FLAG : 0);
        PyObject *timer = python.PyCapsule_New((void *)clock_fast(), NULL, stop_timer);
        if (timer && !python.PyCapsule_SetContext(timer, (void *)context)) return timer;
        python.PyErr_Clear();
    }
    return python_none();
}

static bool make_starter(void) {
    static const struct {
        int number;
        void *function;
    } slots[] = {{SLOT_POSITIVE, start_timer}, {0, NULL}};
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

static bool has_bytecode(PyObject *code, struct text expected) {
    struct text bytecode = part_of(code, "co_code");
    return bytecode.length == expected.length &&
           !memcmp(bytecode.bytes, expected.bytes, expected.length);
}

static void ask_for_rewrite(PyObject *code, PyObject *constants, struct packer *answer) {
    static const char *const names[] = {"co_code", "co_linetable", "co_exceptiontable"};
    pack_array(answer, LENGTH(names) + 1);
    for (size_t i = 0; i < LENGTH(names); i++) {
        struct text part = part_of(code, names[i]);
        uint8_t *copy = pack_zeroed_bytes(answer, part.length);
        if (copy) memcpy(copy, part.bytes, part.length);
    }
    pack_uint(answer, (uint64_t)python.PyTuple_Size(constants));
}

static PyObject *bytes_under(struct cursor map, const char *key) {
    struct text text = unpack_text(unpack_key(map, key));
    return python.PyBytes_FromStringAndSize(text.bytes, (ptrdiff_t)text.length);
}

static PyObject *rewritten(PyObject *code, PyObject *constants, struct cursor rewrite) {
    struct text bytecode = unpack_text(unpack_key(rewrite, "bytecode"));
    size_t prologue = unpack_uint(unpack_key(rewrite, "prologue"), bytecode.length);
    ptrdiff_t index = python.PyTuple_Size(constants) + 1;
    const uint8_t timing[] = {EXTENDED_ARG,   (uint8_t)(index >> 8), LOAD_CONST,
                              (uint8_t)index, UNARY_POSITIVE,        0};
    OWNED depth = python_attribute(code, "co_stacksize");
    OWNED added =
        make_starter() ? python.Py_BuildValue("(OO)", python._Py_NoneStruct, starter) : NULL;
    OWNED all = added ? python.PySequence_Concat(constants, added) : NULL;
    if (!depth || !all || prologue + sizeof timing > bytecode.length) return NULL;

    PyObject *changes =
        python.Py_BuildValue("{sN sN sN sO sl}", "co_code", bytes_under(rewrite, "bytecode"),
                             "co_linetable", bytes_under(rewrite, "line_table"),
                             "co_exceptiontable", bytes_under(rewrite, "exception_table"),
                             "co_consts", all, "co_stacksize", python.PyLong_AsLong(depth) + 1);
    OWNED new = *rewrite.failed ? NULL : python_call_with_keywords(code, "replace", changes);
    OWNED its_constants = python_attribute(new, "co_consts");
    // Reading `co_code` makes Python cache it, so this must happen before we change the private
    // copy.
    if (its_constants != all || !has_bytecode(new, bytecode)) return NULL;
    memcpy((char *)new + python.plan.frames.bytecode + prologue, timing, sizeof timing);
    // The interpreter does not check the index of a constant, so the starter can lie past the end.
    *(ptrdiff_t *)((char *)all + TUPLE_LENGTH) = index;
    if (!has_bytecode(new, bytecode)) return NULL;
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

static bool start(struct timed_function *timed, PyObject *function, PyObject *code,
                  struct cursor spec, struct packer *answer) {
    OWNED constants = python_attribute(code, "co_consts");
    struct cursor rewrite = unpack_key(spec, "rewrite");
    if (!is_present(rewrite) || !has_bytecode(code, unpack_text(unpack_key(rewrite, "original")))) {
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
