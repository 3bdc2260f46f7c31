"""Reads `/proc`, cgroups and ELF. Only the standard library, since the injector uses it."""
