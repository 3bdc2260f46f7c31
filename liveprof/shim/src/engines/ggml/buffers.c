#include "engines/ggml/buffers.h"

#define MAX_LISTED 64
#define SEEN_GRAPH_BITS 10

// Two threads may list the same buffer at once, and the viewer drops the copy.
static struct buffer {
    const void *handle;  // NULL while the entry is free.
    uint64_t address, usage;
    uint64_t size;  // This is set last, and is 0 until then.
} buffers[MAX_LISTED];

// A graph is built anew for each token, but in the same place and from the same buffers.
static uint64_t seen_graphs[1 << SEEN_GRAPH_BITS];
static uint64_t generation;  // A buffer that is freed starts a new one.

static void note_buffer(const struct ggml_api *ggml, const void *handle) {
    for (struct buffer *each = buffers; each < buffers + MAX_LISTED; each++)
        if (LOAD(each->handle) == handle) return;
    for (struct buffer *each = buffers; each < buffers + MAX_LISTED; each++) {
        if (!CAS(each->handle, NULL, handle)) continue;
        STORE(each->address, ggml->buffer_get_base(handle));
        STORE(each->usage, (uint64_t)ggml->buffer_get_usage(handle));
        RELEASE(each->size, ggml->buffer_get_size(handle));
        return;
    }
}

void ggml_note_buffers(const struct ggml_api *ggml, const void *graph) {
    int count = ggml->graph_n_nodes(graph);
    uint64_t key =
        hash_pair((uintptr_t)ggml->graph_node(graph, 0), LOAD(generation) << 32 | (uint32_t)count);
    uint64_t *seen = &seen_graphs[key >> (64 - SEEN_GRAPH_BITS)];
    if (LIKELY(LOAD(*seen) == key)) return;
    STORE(*seen, key);
    for (int index = 0; index < count; index++) {
        const struct ggml_tensor *node = ggml->graph_node(graph, index);
        for (size_t i = 0; i < GGML_MAX_SOURCES; i++)
            if (node->sources[i] && node->sources[i]->buffer)
                note_buffer(ggml, node->sources[i]->buffer);
    }
}

static void forget(struct buffer *buffer) {
    STORE(buffer->size, 0);
    RELEASE(buffer->handle, NULL);
    FETCH_ADD(generation, 1);
}

void ggml_forget_buffer(const void *handle) {
    for (struct buffer *each = buffers; handle && each < buffers + MAX_LISTED; each++)
        if (LOAD(each->handle) == handle) forget(each);
}

void ggml_forget_buffers(void) {
    for (struct buffer *each = buffers; each < buffers + MAX_LISTED; each++)
        ggml_forget_buffer(LOAD(each->handle));
}

void ggml_write_buffers(struct batch *batch) {
    for (const struct buffer *each = buffers; each < buffers + MAX_LISTED; each++) {
        uint64_t size = ACQUIRE(each->size);
        if (size) BATCH_NUMBERS(batch, "ggml_buffer", LOAD(each->address), size, LOAD(each->usage));
    }
}
