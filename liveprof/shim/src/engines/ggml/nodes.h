// Times each node of a graph once, on the thread that leads the team.
//
// All the threads of a team enter every node, and wait for each other at a barrier after it. So a
// node is timed from its start to that of the next, and it takes only one hook.
#pragma once

#include "engines/ggml/api.h"

// Returns the op that stands for the graph itself, which is named after its backend. Only the CPU's
// nodes are seen, so for a part that BLAS runs, it also sets `module`.
uint16_t ggml_begin_graph(struct thread *thread, const struct function_hook *hook,
                          const struct hooked_call *call, uint16_t *module);
void ggml_end_graph(struct thread *thread);

// Any thread of the team may call this. `is_in_graph` says that it has seen the graph begin.
void ggml_begin_node(struct thread *thread, const struct function_hook *hook,
                     const struct hooked_call *call, bool is_in_graph);
