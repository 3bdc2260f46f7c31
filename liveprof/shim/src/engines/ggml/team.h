// Divides the CPU time of a team's threads into work, and waiting at barriers.
#pragma once

#include "record/threads.h"

// The start of `ggml_compute_params`.
struct ggml_parameters {
    int32_t thread_index, thread_count;
    size_t scratch_size;
    void *scratch;
    const void *pool;
};

// Call this as a thread starts on a node. Returns whether it leads the team.
bool ggml_join_team(struct thread *thread, const struct ggml_parameters *parameters);

// Returns false if the thread works alone, and so does not wait.
bool ggml_enter_barrier(struct thread *thread);
void ggml_leave_barrier(struct thread *thread);
