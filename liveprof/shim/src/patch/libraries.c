#include "patch/libraries.h"

#include <dlfcn.h>

#include "arch/cpu.h"

#define EACH_SEGMENT(segment, library) \
    for (const Elf64_Phdr *segment = library->segments; segment < library->segments_end; segment++)

bool library_open(struct library *library, uintptr_t start) {
    Dl_info info;
    struct link_map *map = NULL;
    if (!dladdr((void *)start, &info) || (uintptr_t)info.dli_fbase != start) return false;
    // If the target is still loading it, this waits until its constructors have run.
    void *handle = dlopen(NULL, RTLD_LAZY);
    for (const char *name = info.dli_fname; handle; name = NULL) {
        Dl_info opened;
        if (dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && dladdr(map->l_ld, &opened) &&
            (uintptr_t)opened.dli_fbase == start)
            break;
        dlclose(handle);
        handle = name ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    }
    if (!handle) return false;
    const Elf64_Ehdr *header = (const void *)start;
    const Elf64_Phdr *segments = (const void *)(start + header->e_phoff);
    *library = (struct library){handle, start, map->l_addr, segments, segments + header->e_phnum};
    return true;
}

bool library_open_around(struct library *library, const void *address) {
    Dl_info info;
    return dladdr(address, &info) && library_open(library, (uintptr_t)info.dli_fbase);
}

void library_close(struct library *library) {
    dlclose(library->handle);
}

bool library_has(const struct library *library, uintptr_t address) {
    EACH_SEGMENT (segment, library) {
        uintptr_t offset = address - (library->bias + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz) return true;
    }
    return false;
}

bool library_has_slot(const struct library *library, uintptr_t address) {
    EACH_SEGMENT (segment, library) {
        uintptr_t offset = address - (library->bias + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W && offset < segment->p_memsz)
            return address % sizeof(void *) == 0;
    }
    return false;
}

void library_read(const struct library *library, uintptr_t address, size_t size, uint8_t *out) {
    EACH_SEGMENT (segment, library) {
        uintptr_t first = library->bias + segment->p_vaddr, end = first + segment->p_filesz;
        if (first < address) first = address;
        if (end > address + size) end = address + size;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_R && first < end)
            arch_copy(out + (first - address), (const void *)first, end - first);
    }
}
