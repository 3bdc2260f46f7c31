from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    exact: bool = False
    ignore_seccomp: bool = False
