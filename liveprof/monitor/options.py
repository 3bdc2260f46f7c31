from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    exact: bool = False
    ignore_seccomp: bool = False
    functions: tuple[str, ...] = ()  # Each as "module:qualname".
    probes: tuple[str, ...] = ()  # Each as "library:pattern".
    may_inject: bool = True  # If not, a process is expected to start the shim itself.
    is_collecting: bool = True  # At first.
    capture: float | None = None  # Seconds, from when a process's ops are hooked.
    keeps_history: bool = False  # For a recording that is started later.
