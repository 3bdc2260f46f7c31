#include "engines/xla/executables.h"

// This is libstdc++'s.
struct string_view {
    size_t length;
    const char *bytes;
};

uint16_t xla_name_executable(const struct function_hook *hook, const void *executable) {
    struct string_view name = ((struct string_view (*)(const void *))hook->helpers[0])(executable);
    struct text text = {name.bytes, name.length < MAX_NAME_LENGTH ? name.length : MAX_NAME_LENGTH};
    return text.length ? op_called(LABEL_NAME, hook->engine, text) : hook->op.id;
}
