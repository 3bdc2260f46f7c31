#include "engines/ggml/tokens.h"

#include <string.h>

#include "record/spans.h"

#define INPUT_NODES 4  // One of the first nodes of each half of Whisper takes its input.

struct llama_batch {
    int32_t token_count;
    const void *tokens, *embeddings, *positions, *sequence_counts;
    const int32_t *const *sequences;  // For each token. If this is NULL, all are of one sequence.
};

static void count(struct thread *thread, enum token_column column, uint64_t tokens) {
    if (tokens) thread_count(thread, counter_key(COUNTER_TOKENS, 0, 0), column, tokens, 0);
}

static bool continues_sequence(const struct llama_batch *batch, int32_t index) {
    if (index <= 0 || index >= batch->token_count) return false;
    if (!batch->sequences) return true;
    const int32_t *own = batch->sequences[index], *previous = batch->sequences[index - 1];
    return own && previous && *own == *previous;
}

// A server puts many sequences into one batch. One that is being generated has just 1 token there.
void llama_count_tokens(struct thread *thread, const void *address, uint64_t duration) {
    const struct llama_batch *batch = address;
    uint64_t of_prompts = 0;
    for (int32_t index = 0; index < batch->token_count; index++)
        of_prompts += continues_sequence(batch, index) || continues_sequence(batch, index + 1);
    count(thread, COLUMN_PROMPT, of_prompts);
    count(thread, COLUMN_DECODED, (uint64_t)batch->token_count - of_prompts);
    // A GPU is still at work when the call returns, so its duration would be no step's.
    if (!EXCHANGE(thread->tables->ggml.has_launched, false))
        span_count(STEP_SPAN, of_prompts ? "prompt" : "generation", duration);
}

// In a step of a beam search, all the tokens have the same position. They count as one.
const char *whisper_begin_graph(struct thread *thread, const struct ggml_api *ggml,
                                const void *graph) {
    for (int index = 0; index < INPUT_NODES && index < ggml->graph_n_nodes(graph); index++) {
        const struct ggml_tensor *input = ggml->graph_node(graph, index)->sources[1];
        if (input && !strcmp(input->name, "mel")) return "encoder";
        if (!input || !input->data || strcmp(input->name, "position") != 0) continue;
        const int32_t *positions = input->data;
        if (input->sizes[0] > 1 && positions[0] != positions[1])
            count(thread, COLUMN_PROMPT, (uint64_t)input->sizes[0]);
        else count(thread, COLUMN_DECODED, 1);
        return "decoder";
    }
    return NULL;
}
