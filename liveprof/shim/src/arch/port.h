// Selects the port for the processor that the shim is built for. The build defines ARCH as the name
// of a folder here, such as `x86_64`. The headers beside this one say what such a folder provides.
#pragma once

#define ARCH_QUOTE(path) #path
#define ARCH_EXPAND_AND_QUOTE(path) ARCH_QUOTE(path)
// clang-format off
#define ARCH_FILE(name) ARCH_EXPAND_AND_QUOTE(arch/ARCH/name)
// clang-format on
