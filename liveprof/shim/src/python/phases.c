#include "python/phases.h"

#include <string.h>

#include "record/ops.h"

#define LOADER_LABEL "enumerate(DataLoader)#"

static bool is_loader_label(const struct call *call) {
    const struct name *name = call->is_operator ? NULL : names_get(&op_names, call->op);
    return name && !strncmp(name->bytes, LOADER_LABEL, strlen(LOADER_LABEL));
}

// An optimizer may run the whole step as its closure, so its label counts last.
enum phase phase_of(const struct thread *thread, uint16_t module) {
    enum phase phase = module == NO_NAME ? PHASE_OTHER : PHASE_FORWARD;
    for (uint32_t index = 0; index < thread->depth; index++) {
        const struct call *call = &thread->tables->calls[index];
        if (call->is_node) return PHASE_BACKWARD;
        if (is_loader_label(call)) return PHASE_DATA;
        if (call->is_optimizer && module == NO_NAME) phase = PHASE_OPTIMIZER;
    }
    return phase;
}

const char *phase_name(enum phase phase) {
    static const char *const names[] = {"", "data", "forward", "backward", "optimizer", "other"};
    return phase < LENGTH(names) ? names[phase] : "";
}
