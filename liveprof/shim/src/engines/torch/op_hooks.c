#include "engines/torch/op_hooks.h"

#include "engines/torch/callbacks.h"
#include "engines/torch/entries.h"
#include "engines/torch/gate.h"
#include "patch/slots.h"
#include "record/sampling.h"

static const char *gate_problem;
static bool is_found;
static uint64_t label_handle, call_handle;

const char *op_hooks_find(const struct callback_plan *plan) {
    const char *problem = torch_api_find(plan);
    if (problem) return problem;
    if (!gate_problem) gate_problem = gate_find(plan);
    if (!gate_problem) entries_find(plan, torch.library);
    is_found = true;
    return NULL;
}

const char *op_hooks_allow_details(const struct tensor_layout *layout) {
    if (!is_found) return "ops are not hooked";
    if (!torch_find_values()) return "this version keeps an op's inputs elsewhere";
    torch_tensors_use_layout(layout);
    return NULL;
}

const char *op_hooks_gate_problem(void) {
    return gate_problem;
}

static void set_callback(uint64_t *handle, bool is_wanted, enum scope scope, unsigned scopes) {
    if (is_wanted && !*handle)
        *handle = torch_add_callback(callback_for(scope, false), scopes, false);
    if (!is_wanted && *handle) torch_remove_callback(EXCHANGE(*handle, 0));
}

void op_hooks_set(bool is_wanted, bool reads_details) {
    if (!is_found) return;
    RELEASE(sampling.reads_details, reads_details);
    if (!is_wanted) entries_set(false);
    if (!gate_problem && !gate_set(is_wanted)) gate_problem = SLOT_NOT_WRITABLE;
    if (is_wanted) entries_set(!gate_problem);
    set_callback(&label_handle, is_wanted && gate_problem, LABEL_SCOPE, 1u << LABEL_SCOPE);
    set_callback(&call_handle, is_wanted && gate_problem, FUNCTION_SCOPE, ~(1u << LABEL_SCOPE));
}
