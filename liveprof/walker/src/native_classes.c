#include "native_classes.h"

#include <string.h>

#include "pages.h"

#define CLASS_TABLE_BITS 12

static struct {
    uint64_t vtable;
    enum native_class class;
} classes[1 << CLASS_TABLE_BITS];

void native_classes_end(void) {
    memset(classes, 0, sizeof classes);
}

enum native_class class_of(uint64_t address) {
    uint64_t vtable = address % WORD ? 0 : word_at(address);
    if (!(page_flags(vtable) & PAGE_CONSTANT)) return CLASS_OTHER;
    typeof(&classes[0]) known = &classes[hash_of(vtable, CLASS_TABLE_BITS)];
    if (known->vtable != vtable) *known = (typeof(*known)){vtable, request->class_of(vtable)};
    // A freed object of PyTorch's may keep its vtable, but the count of references after it is 0.
    bool is_freed = known->class < CLASS_XLA_ARRAY && !number_at(address + WORD, 4);
    return is_freed ? CLASS_OTHER : known->class;
}
