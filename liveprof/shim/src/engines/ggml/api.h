// What the shim uses of ggml, the tensor library of llama.cpp and whisper.cpp.
#pragma once

#include "engines/hooks/function_hooks.h"

#define GGML_MAX_RANK 4
#define GGML_MAX_SOURCES 10
#define GGML_MAX_NAME 64

// A hook's `helpers`, in the order of `HELPERS` in `engines/ggml.py`.
struct ggml_api {
    const char *(*op_desc)(const void *tensor);
    const char *(*get_name)(const void *tensor);
    const char *(*backend_name)(const void *backend);
    int (*graph_n_nodes)(const void *graph);
    const struct ggml_tensor *(*graph_node)(const void *graph, int index);
    uintptr_t (*buffer_get_base)(const void *buffer);
    size_t (*buffer_get_size)(const void *buffer);
    int (*buffer_get_usage)(const void *buffer);
};
_Static_assert(sizeof(struct ggml_api) <= MAX_HELPERS * sizeof(void *), "it is read from there");

// Only read a field after ggml_has_known_layout().
struct ggml_tensor {
    uint32_t type;
    const void *buffer;
    int64_t sizes[GGML_MAX_RANK];  // The fastest axis comes first.
    size_t strides[GGML_MAX_RANK];
    int32_t op, op_parameters[16], flags;
    const struct ggml_tensor *sources[GGML_MAX_SOURCES];
    const void *viewed;
    size_t view_offset;
    const void *data;
    char name[GGML_MAX_NAME];
};

static inline const struct ggml_api *ggml_of(const struct function_hook *hook) {
    return (const struct ggml_api *)hook->helpers;
}

// The name comes after all the fields that we read, so a change among them would move it.
static inline bool ggml_has_known_layout(const struct ggml_api *ggml,
                                         const struct ggml_tensor *tensor) {
    return ggml->get_name(tensor) == tensor->name;
}
