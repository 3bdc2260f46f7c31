// Prints where the CPython whose headers it is built with keeps what liveprof reads.
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION

#include "internal/pycore_interp.h"
#include "internal/pycore_object.h"
#include "internal/pycore_runtime.h"
#if MINOR >= 11
#include "internal/pycore_dict.h"
#include "internal/pycore_frame.h"
#endif
#if MINOR >= 14
#include "internal/pycore_genobject.h"
#endif

#define SHOW(name, value) printf("%s %ld\n", name, (long)(value))
#define FIELD(name, type, field) SHOW(name, offsetof(type, field))

static void show_threads(void) {
#if MINOR >= 13
    // These two move between patch releases, so the runtime lists them.
    FIELD("runtime_interpreters", _Py_DebugOffsets, runtime_state.interpreters_head);
    FIELD("interpreter_threads", _Py_DebugOffsets, interpreter_state.threads_head);
#else
    FIELD("runtime_interpreters", _PyRuntimeState, interpreters.head);
#if MINOR >= 11
    FIELD("interpreter_threads", PyInterpreterState, threads.head);
#else
    FIELD("interpreter_threads", PyInterpreterState, tstate_head);
#endif
#endif
#if MINOR == 9
    FIELD("interpreter_collects", PyInterpreterState, gc.enabled);
#endif
    FIELD("thread_next", PyThreadState, next);
    FIELD("thread_id", PyThreadState, thread_id);
    FIELD("thread_context_version", PyThreadState, context_ver);
#if MINOR >= 13
    FIELD("thread_frame", PyThreadState, current_frame);
#elif MINOR >= 11
    FIELD("thread_frame", PyThreadState, cframe);
    FIELD("cframe_frame", _PyCFrame, current_frame);
#else
    FIELD("thread_frame", PyThreadState, frame);
#endif
}

static void show_locks(void) {
#if MINOR >= 13
    // The runtime lists these too.
    FIELD("gil", _Py_DebugOffsets, interpreter_state.ceval_gil);
    FIELD("interpreter_gc", _Py_DebugOffsets, interpreter_state.gc);
    FIELD("gc_collecting", _Py_DebugOffsets, gc.collecting);
#else
#if MINOR >= 12
    FIELD("gil", PyInterpreterState, ceval.gil);
#else
    FIELD("gil", _PyRuntimeState, ceval.gil);
#endif
    FIELD("interpreter_gc", PyInterpreterState, gc);
    FIELD("gc_collecting", struct _gc_runtime_state, collecting);
#endif
    FIELD("gil_holder", struct _gil_runtime_state, last_holder);
    FIELD("gil_locked", struct _gil_runtime_state, locked);
    SHOW("gil_size", sizeof(struct _gil_runtime_state));
#ifdef Py_GIL_DISABLED
    FIELD("thread_attachment", PyThreadState, state);
#endif
}

static void show_frames(void) {
#if MINOR >= 11
    FIELD("frame_previous", _PyInterpreterFrame, previous);
    FIELD("frame_locals", _PyInterpreterFrame, localsplus);
    FIELD("code_bytecode", PyCodeObject, co_code_adaptive);
#else
    FIELD("frame_previous", PyFrameObject, f_back);
    FIELD("frame_locals", PyFrameObject, f_localsplus);
    FIELD("frame_instruction", PyFrameObject, f_lasti);
#endif
#if MINOR >= 13
    FIELD("frame_code", _PyInterpreterFrame, f_executable);
    FIELD("frame_instruction", _PyInterpreterFrame, instr_ptr);
#elif MINOR >= 11
    FIELD("frame_code", _PyInterpreterFrame, f_code);
    FIELD("frame_instruction", _PyInterpreterFrame, prev_instr);
#else
    FIELD("frame_code", PyFrameObject, f_code);
#endif
#if MINOR >= 11
    FIELD("frame_globals", _PyInterpreterFrame, f_globals);
    FIELD("frame_object_frame", PyFrameObject, f_frame);
    FIELD("generator_frame", PyGenObject, gi_iframe);
    FIELD("code_local_names", PyCodeObject, co_localsplusnames);
#else
    FIELD("frame_globals", PyFrameObject, f_globals);
    FIELD("code_local_names", PyCodeObject, co_varnames);
    FIELD("code_cell_names", PyCodeObject, co_cellvars);
    FIELD("code_free_names", PyCodeObject, co_freevars);
#endif
#if MINOR >= 12
    FIELD("frame_function", _PyInterpreterFrame, f_funcobj);
#endif
#if MINOR >= 14 && defined(Py_GIL_DISABLED)
    FIELD("frame_bytecode_index", _PyInterpreterFrame, tlbc_index);
    FIELD("code_bytecode_copies", PyCodeObject, co_tlbc);
#endif
    FIELD("code_stack_size", PyCodeObject, co_stacksize);
    FIELD("code_flags", PyCodeObject, co_flags);
    FIELD("code_file", PyCodeObject, co_filename);
    FIELD("code_name", PyCodeObject, co_name);
    FIELD("code_first_line", PyCodeObject, co_firstlineno);
#if MINOR >= 11
    FIELD("code_qualified_name", PyCodeObject, co_qualname);
    FIELD("code_local_count", PyCodeObject, co_nlocalsplus);
#else
    FIELD("code_local_count", PyCodeObject, co_nlocals);
#endif
#if MINOR >= 10
    FIELD("code_lines", PyCodeObject, co_linetable);
#else
    FIELD("code_lines", PyCodeObject, co_lnotab);
#endif
}

static void show_dicts(void) {
    FIELD("dict_keys", PyDictObject, ma_keys);
    FIELD("dict_values", PyDictObject, ma_values);
#if MINOR >= 11
    FIELD("keys_count", PyDictKeysObject, dk_nentries);
    FIELD("keys_indices", PyDictKeysObject, dk_indices);
    FIELD("values_items", PyDictValues, values);
#else
    // The keys are private to dictobject.c here, and these versions no longer change.
    SHOW("keys_count", 32);
    SHOW("keys_indices", 40);
    SHOW("values_items", 0);
#endif
#if MINOR >= 13
    SHOW("managed_dict", MANAGED_DICT_OFFSET);
#elif MINOR >= 11
    SHOW("managed_dict", -3 * (long)sizeof(PyObject *));
#endif
}

static void show_objects(void) {
    SHOW("header", sizeof(PyObject));
    FIELD("type_name", PyTypeObject, tp_name);
    FIELD("type_size", PyTypeObject, tp_basicsize);
    FIELD("type_item_size", PyTypeObject, tp_itemsize);
    FIELD("type_flags", PyTypeObject, tp_flags);
    FIELD("type_dict", PyTypeObject, tp_dict);
    FIELD("type_dict_offset", PyTypeObject, tp_dictoffset);
    FIELD("type_mro", PyTypeObject, tp_mro);
    FIELD("type_shared_keys", PyHeapTypeObject, ht_cached_keys);
    FIELD("function_code", PyFunctionObject, func_code);
    FIELD("function_defaults", PyFunctionObject, func_defaults);
    FIELD("function_closure", PyFunctionObject, func_closure);
    FIELD("tuple_items", PyTupleObject, ob_item);
    FIELD("bytes_data", PyBytesObject, ob_sval);
    FIELD("string_state", PyASCIIObject, state);
    SHOW("ascii_data", sizeof(PyASCIIObject));
    SHOW("compact_data", sizeof(PyCompactUnicodeObject));

    PyASCIIObject string = {.state = {.kind = 1}};
    SHOW("string_width_bit", __builtin_ctz(*(unsigned *)&string.state));
}

int main(void) {
    SHOW("minor", MINOR);
    show_threads();
    show_locks();
    show_frames();
    show_dicts();
    show_objects();
}
