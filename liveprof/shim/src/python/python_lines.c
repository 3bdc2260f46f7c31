#include "python/python_lines.h"

#include <string.h>

#include "base/utf8.h"
#include "python/python_api.h"
#include "record/modules.h"

#define MAX_LINES 16384
#define MAX_FRAMES 128
#define MAX_FRAMES_TO_A_MODEL 256
#define MAX_FRAMES_TO_A_COMPILE 1024
#define MAX_FILE 768
#define MAX_FUNCTION 128

// These offsets and bits are the same in every supported CPython.
#define STRING_LENGTH 16
#define STRING_STATE 32
#define STATE_WIDTH(state) ((state) >> 2 & 7)
#define STATE_COMPACT 0x20
#define STATE_ASCII 0x40

// Each name is one of these. It ends with the function, and need not be aligned.
struct PACKED line {
    uint32_t number;
    uint16_t beneath;  // For a line of the user's, the id of the library's line that it has called.
    char text[MAX_FILE + MAX_FUNCTION];  // The file, a NUL, and the function.
};
_Static_assert(sizeof(struct line) <= MAX_NAME_LENGTH, "a line is a name");

static struct names line_names;
static const struct frame_layout *const layout = &python.plan.frames;
static struct line_filter filter;
static bool is_enabled;

bool python_lines_init(void) {
    return names_init(&line_names, MAX_LINES);
}

const char *python_lines_enable(const struct line_filter *wanted) {
    if (LOAD(is_enabled)) return NULL;
    if (!python_is_known()) return NO_KNOWN_PYTHON;
    if (python.plan.is_free_threaded) return "its Python is a free-threaded build";
    filter = *wanted;
    RELEASE(is_enabled, true);
    return NULL;
}

// Copies a str as UTF-8 with a NUL. Python's own conversion allocates, which needs the GIL.
static size_t copy_string(const void *string, char *out, size_t capacity) {
    uint32_t state = FIELD(uint32_t, string, STRING_STATE);
    size_t length = state & STATE_COMPACT ? FIELD(size_t, string, STRING_LENGTH) : 0;
    size_t width = STATE_WIDTH(state) <= sizeof(uint32_t) ? STATE_WIDTH(state) : 0;
    const char *data =
        (const char *)string + (state & STATE_ASCII ? layout->ascii_data : layout->compact_data);
    size_t used = 0;
    for (size_t i = 0; i < length && used + sizeof(uint32_t) < capacity; i++) {
        uint32_t character = 0;
        memcpy(&character, data + i * width, width);
        used += put_utf8(out + used, character);
    }
    out[used] = '\0';
    return used;
}

static bool is_skipped(const char *file) {
    for (uint32_t i = 0; i < filter.skipped_count; i++)
        if (strncmp(file, filter.skipped[i], strlen(filter.skipped[i])) == 0) return true;
    return false;
}

static bool is_module_method(const char *function) {
    for (uint32_t i = 0; i < filter.module_method_count; i++)
        if (strcmp(function, filter.module_methods[i]) == 0) return true;
    return false;
}

// `analysis/model/places.py` has the same rule.
static bool is_users(const char *file) {
    for (uint32_t i = 0; i < filter.library_mark_count; i++)
        if (strstr(file, filter.library_marks[i])) return false;
    const char *command = strstr(file, "/bin/");
    return !command || strpbrk(command + strlen("/bin/"), "./");
}

// `analysis/model/rows/activities.py` has the same rule.
static bool is_compiler(const char *file, const char *function) {
    return strstr(file, "/torch/_dynamo/convert_frame.py") ||
           (strstr(file, "/torch/_inductor/compile_fx.py") && strstr(function, "compile"));
}

COLD static void resolve(const void *code, int instruction, struct cached_line *cached) {
    int number = python.PyCode_Addr2Line(code, instruction);
    struct line line = {.number = (uint32_t)number};
    char *file = line.text;
    char *function = file + copy_string(FIELD(void *, code, layout->file), file, MAX_FILE) + 1;
    char *end =
        function + copy_string(FIELD(void *, code, layout->function), function, MAX_FUNCTION);

    cached->is_skipped = is_skipped(file);
    cached->is_module_method = cached->is_skipped && is_module_method(function);
    cached->is_compiler = cached->is_skipped && is_compiler(file, function);
    cached->is_users = !cached->is_skipped && is_users(file);
    struct text text = {(char *)&line, (size_t)(end - (char *)&line)};
    cached->line = number > 0 ? names_intern(&line_names, text) : NO_NAME;
}

COLD static uint16_t intern_pair(uint16_t users, uint16_t beneath) {
    const struct name *name = names_get(&line_names, users);
    if (!name) return users;
    struct line line;
    memcpy(&line, name->bytes, name->length);
    line.beneath = beneath;
    return names_intern(&line_names, (struct text){(char *)&line, name->length}) ?: users;
}

static struct cached_line *cache_entry(struct thread *thread, uint64_t fingerprint) {
    return &thread->tables->line_cache[fingerprint >> (64 - LINE_CACHE_BITS)];
}

// The id of a line of the user's, together with the library's line beneath it.
static uint16_t pair_of(struct thread *thread, uint16_t users, uint16_t beneath) {
    if (beneath == NO_NAME) return users;
    uint64_t fingerprint = fib_hash((uint64_t)users << 16 | beneath);
    struct cached_line *cached = cache_entry(thread, fingerprint);
    if (UNLIKELY(cached->fingerprint != fingerprint))
        *cached =
            (struct cached_line){.fingerprint = fingerprint, .line = intern_pair(users, beneath)};
    return cached->line;
}

// The offset in the bytecode: a count before Python 3.11, a pointer since.
static int instruction_of(const void *frame, const char *code) {
    if (layout->instruction_scale)
        return FIELD(int, frame, layout->instruction) * (int)layout->instruction_scale;
    return (int)(FIELD(const char *, frame, layout->instruction) - (code + layout->bytecode));
}

// Returns NULL for a frame that is internal to the interpreter.
static const struct cached_line *line_of(struct thread *thread, const void *frame) {
    const char *code = (const char *)frame_object(frame, layout->code);
    if (!code || FIELD(void *, code, layout->object_type) != python.PyCode_Type) return NULL;

    // The fingerprint includes the names, because the address of a freed code object is soon
    // reused.
    int instruction = instruction_of(frame, code);
    uint64_t names =
        FIELD(uint64_t, code, layout->file) * 31 + FIELD(uint64_t, code, layout->function);
    uint64_t fingerprint =
        fib_hash((uintptr_t)code + ((uint64_t)instruction << 40) + (names << 12));
    struct cached_line *cached = cache_entry(thread, fingerprint);
    if (UNLIKELY(cached->fingerprint != fingerprint)) {
        resolve(code, instruction, cached);
        cached->fingerprint = fingerprint;
    }
    return cached;
}

static const void *innermost_frame(void) {
    return ACQUIRE(is_enabled) ? python_own_frame() : NULL;
}

uint16_t python_current_line(struct thread *thread) {
    uint16_t in_engine = NO_NAME, in_library = NO_NAME;
    const void *frame = innermost_frame();
    for (int depth = 0; frame && depth < MAX_FRAMES; depth++) {
        const struct cached_line *cached = line_of(thread, frame);
        if (cached && cached->is_users) return pair_of(thread, cached->line, in_library);
        if (cached && !cached->is_skipped && in_library == NO_NAME) in_library = cached->line;
        if (cached && in_engine == NO_NAME) in_engine = cached->line;
        frame = FIELD(void *, frame, layout->previous);
    }
    return in_library ?: in_engine;
}

uint16_t python_current_module(struct thread *thread) {
    uint16_t module = NO_NAME;
    const void *outermost = NULL, *frame = innermost_frame();
    for (int depth = 0; frame && module == NO_NAME && depth < MAX_FRAMES_TO_A_MODEL; depth++) {
        const struct cached_line *cached = line_of(thread, frame);
        // Only module methods are sure to have a first local, and it is `self`.
        const void *self =
            cached && cached->is_module_method ? frame_object(frame, layout->first_local) : NULL;
        if (self) {
            module = module_at((struct module_place){
                (uintptr_t)self, FIELD(uint64_t, self, layout->object_type), 0});
            outermost = self;
        }
        frame = FIELD(void *, frame, layout->previous);
    }
    if (outermost && module == NO_NAME) modules_note_unnamed((uintptr_t)outermost);
    return module;
}

bool python_is_compiling(struct thread *thread) {
    const void *frame = innermost_frame();
    for (int depth = 0; frame && depth < MAX_FRAMES_TO_A_COMPILE; depth++) {
        const struct cached_line *cached = line_of(thread, frame);
        if (cached && cached->is_compiler) return true;
        frame = FIELD(void *, frame, layout->previous);
    }
    return false;
}

static void pack_line(struct packer *out, const struct line *line) {
    pack_string(out, line->text);
    pack_uint(out, line->number);
    pack_string(out, line->text + strlen(line->text) + 1);
}

static void write_line(struct batch *batch, uint32_t id, const struct name *name) {
    static const struct line none;
    const struct line *line = (const struct line *)name->bytes;
    const struct name *beneath = names_get(&line_names, line->beneath);
    batch_event(batch, "line", 7);
    pack_uint(batch->out, id);
    pack_line(batch->out, line);
    pack_line(batch->out, beneath ? (const struct line *)beneath->bytes : &none);
}

uint32_t python_lines_write_names(struct batch *batch, uint32_t reported) {
    return batch_new_names(batch, &line_names, reported, write_line);
}
