#include "engines/torch/factories.h"

#include <dlfcn.h>

#include "arch/cpu.h"
#include "engines/torch/tensors.h"
#include "patch/slots.h"
#include "record/sampling.h"

// Smaller tensors are too many for this, so they only get a shape from sampled calls. The limit
// rises with the weight of the sample of tensors, since most of those below it are not followed at
// all.
#define ELEMENTS_ALWAYS_SHAPED 256

// Each factory returns a tensor object: see `arch/cpu.h`. It takes the sizes, and then at most 5
// more words.
#define PARAMETERS                                                                             \
    void **tensor, const uint64_t *sizes, size_t rank, size_t a, size_t b, size_t c, size_t d, \
        size_t e
#define ARGUMENTS sizes, rank, a, b, c, d, e

static struct redirection factories[MAX_FACTORIES];

static INLINED void **make(const struct redirection *factory, PARAMETERS) {
    void **(*original)(PARAMETERS) = (void **(*)(PARAMETERS))redirection_original(factory);
    uint64_t elements = 1;
    for (size_t axis = 0; axis < rank; axis++) elements *= sizes[axis];
    if (elements < ELEMENTS_ALWAYS_SHAPED * LOAD(sampling.tensor_weight))
        return CXX_CALL(original, tensor, ARGUMENTS);
    torch_shape_new_tensor(*CXX_CALL(original, tensor, ARGUMENTS));
    return tensor;
}

#define DEFINE_HOOK(index)                                 \
    HOT static void **hook_##index(PARAMETERS) {           \
        return make(&factories[index], tensor, ARGUMENTS); \
    }                                                      \
    DEFINE_CXX_ENTRY(hook_##index)

DEFINE_HOOK(0)
DEFINE_HOOK(1)

void torch_factories_find(const struct callback_plan *plan) {
    static void *const hooks[MAX_FACTORIES] = {(void *)CXX_ENTRY(hook_0),
                                               (void *)CXX_ENTRY(hook_1)};
    static bool has_looked;
    void *library = has_looked ? NULL : dlopen(plan->library, RTLD_LAZY | RTLD_NOLOAD);
    for (uint32_t i = 0; library && i < plan->factory_count; i++) {
        factories[i].hook = hooks[i];
        redirection_find(&factories[i], library, plan->factories[i]);
        has_looked = true;
    }
}

void torch_factories_set(bool is_wanted) {
    for (size_t i = 0; i < MAX_FACTORIES; i++) {
        if (is_wanted) redirection_apply(&factories[i]);
        else redirection_undo(&factories[i]);
    }
}
