#include "engines/ort_kernels.h"

#include "record/modules.h"

#define CACHED_KERNELS 32768
#define MAX_RANK 14
#define ASK_THE_TYPE "?"

// Indexes into OrtApi, which only ever grows at its end.
enum entry {
    IS_TENSOR = 50,
    GET_ELEMENT_TYPE = 60,
    GET_RANK = 61,
    GET_DIMENSIONS = 62,
    GET_TYPE_AND_SHAPE = 65,
    GET_INPUT_COUNT = 88,
    GET_INPUT = 90,
    RELEASE_STATUS = 93,
    RELEASE_TYPE_AND_SHAPE = 99,
    GET_NODE_NAME = 244,
    GET_OPERATOR_TYPE = 393,
};

// None of these functions takes more than 3 words.
static void *invoke(const struct function_hook *hook, enum entry entry, uintptr_t a, uintptr_t b,
                    uintptr_t c) {
    return ((void *(*const *)(uintptr_t, uintptr_t, uintptr_t))hook->helpers[0])[entry](a, b, c);
}

static bool succeeded(const struct function_hook *hook, void *status) {
    if (status) invoke(hook, RELEASE_STATUS, (uintptr_t)status, 0, 0);
    return !status;
}

#define ASK(entry, a, b, c) \
    succeeded(hook, invoke(hook, entry, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c)))

static struct text text_of(const struct function_hook *hook, enum entry entry, const void *kernel,
                           char buffer[MAX_NAME_LENGTH]) {
    size_t size = MAX_NAME_LENGTH;
    bool has_text = ASK(entry, FIELD(void *, kernel, hook->offset), buffer, &size) && size;
    return (struct text){buffer, has_text ? size - 1 : 0};
}

COLD static void ask_names(const struct function_hook *hook, const void *kernel, uint16_t *op,
                           uint16_t *node) {
    char buffer[MAX_NAME_LENGTH];
    struct text text = text_of(hook, GET_NODE_NAME, kernel, buffer);
    if (text.length) *node = names_intern(&module_names, text);
    if (!text_equals(name_text(names_get(&op_names, *op)), ASK_THE_TYPE)) return;
    text = text_of(hook, GET_OPERATOR_TYPE, kernel, buffer);
    if (text.length) *op = op_called(OPERATOR_NAME, hook->engine, text);
}

// Asking for a kernel's names misses the caches several times, and costs more than all the rest.
union cached_kernel {
    struct {
        uint32_t tag;
        uint16_t op, node;
    };
    uint64_t word;  // An entry is one word, so racing threads cannot tear it.
};

static uint64_t kernels[CACHED_KERNELS];
static bool has_cached_any;

void ort_name_kernel(const struct function_hook *hook, const void *kernel, uint16_t *op,
                     uint16_t *node) {
    // Kernels that were made one after another get neighboring entries, on few pages.
    uint64_t *entry = &kernels[(uintptr_t)kernel / 16 % CACHED_KERNELS];
    union cached_kernel cached = {.word = LOAD(*entry)};
    uint32_t tag = (uint32_t)(fib_hash((uintptr_t)kernel) >> 32) | 1;
    if (LIKELY(cached.tag == tag)) {
        *op = cached.op;
        *node = cached.node;
        return;
    }
    ask_names(hook, kernel, op, node);
    if (!hook->caches_names) return;
    STORE(has_cached_any, true);
    STORE(*entry, ((union cached_kernel){{tag, *op, *node}}).word);
}

void ort_forget_kernels(void) {
    for (size_t i = 0; LOAD(has_cached_any) && i < CACHED_KERNELS; i++)
        if (LOAD(kernels[i])) STORE(kernels[i], 0);
}

static struct shape shape_of_value(const struct function_hook *hook, const void *value) {
    int is_tensor = 0;
    void *info = NULL;
    if (!value || !ASK(IS_TENSOR, value, &is_tensor, 0) || !is_tensor ||
        !ASK(GET_TYPE_AND_SHAPE, value, &info, 0))
        return (struct shape){0};
    unsigned type = 0;
    size_t rank = 0;
    int64_t dimensions[MAX_RANK];
    bool is_known = ASK(GET_ELEMENT_TYPE, info, &type, 0) && ASK(GET_RANK, info, &rank, 0) &&
                    rank <= MAX_RANK && ASK(GET_DIMENSIONS, info, dimensions, rank);
    invoke(hook, RELEASE_TYPE_AND_SHAPE, (uintptr_t)info, 0, 0);
    if (!is_known) return (struct shape){0};
    return shape_of(type < MAX_HOOK_DTYPES ? hook->dtypes[type] : 0, dimensions, rank);
}

void ort_read_inputs(const struct function_hook *hook, const struct hooked_call *call,
                     struct inputs *inputs) {
    uint64_t context = call->arguments[hook->argument + 1];
    size_t count = 0;
    if (!ASK(GET_INPUT_COUNT, context, &count, 0)) return;
    for (size_t i = 0; i < count && inputs->count < MAX_INPUTS; i++) {
        const void *value = NULL;
        struct shape shape =
            shape_of_value(hook, ASK(GET_INPUT, context, i, &value) ? value : NULL);
        if (shape_is_known(shape)) inputs->shapes[inputs->count++] = shape;
    }
}
