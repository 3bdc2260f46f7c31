from dataclasses import dataclass

DEFAULT_BUDGET = 2.0


@dataclass(frozen=True)
class Options:
    exact: bool = False
    budget: float = DEFAULT_BUDGET  # In percent.
    ignore_seccomp: bool = False
    functions: tuple[str, ...] = ()  # Each as "module:qualname".
    probes: tuple[str, ...] = ()  # Each as "library:pattern".
    kernels: bool = False
    cupti: str | None = None  # Its path, as the target sees it.
    notices: tuple[str, ...] = ()  # To show about each process.
    wants_nvtx: bool = False  # Of native code, in a program that we start.
    wants_nvtx_package: bool = False
    full_command: bool = False  # With whatever secrets are in it.
    title: str | None = None  # To show in the place of the command.
    is_unhurried: bool = False  # One reading a second will do, which takes half the work.
    follows_workers: bool = False
    may_inject: bool = True  # If not, a process is expected to start the shim itself.
    is_collecting: bool = True  # At first.
    capture: float | None = None  # Seconds, from when a process's ops are hooked.
    counts_work_only: bool = False  # Leave out every hook that steps and tokens do not need.
    keeps_history: bool = False  # For a recording that is started later.
