#include "torch_factories.h"

#include <dlfcn.h>

#include "slots.h"
#include "torch_tensors.h"

// Each returns a tensor, which the ABI turns into a pointer that is passed first and returned, and
// takes at most seven more words.
#define PARAMETERS \
    void **tensor, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g
#define ARGUMENTS tensor, a, b, c, d, e, f, g

static struct redirection factories[MAX_FACTORIES];

#define DEFINE_HOOK(index)                                                      \
    static void **hook_##index(PARAMETERS) {                                    \
        ((void **(*)(PARAMETERS))LOAD(factories[index].original))(ARGUMENTS);   \
        torch_shape_new_tensor(*tensor);                                        \
        return tensor;                                                          \
    }

DEFINE_HOOK(0)
DEFINE_HOOK(1)

void torch_factories_find(const struct callback_plan *plan) {
    static void *const hooks[MAX_FACTORIES] = {(void *)hook_0, (void *)hook_1};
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
