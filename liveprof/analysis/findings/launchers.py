"""How to raise a limit, in the terms of whatever has set it."""

from liveprof.analysis.findings.finding import Case
from liveprof.protocol.limits import DOCKER, KUBERNETES, SLURM, SYSTEMD

_QUOTA = {
    SLURM: "ask Slurm for --cpus-per-task={cores}",
    KUBERNETES: 'set resources.limits.cpu: "{cores}" in Kubernetes',
    DOCKER: "docker update --cpus {cores}",
    SYSTEMD: "set CPUQuota={cores}00% on its systemd unit",
}
_CPUSET = {
    SLURM: "ask Slurm for --cpus-per-task={cores}",
    KUBERNETES: "request {cores} CPUs in Kubernetes",
    DOCKER: "give Docker {cores} CPUs in --cpuset-cpus",
    SYSTEMD: "put {cores} CPUs in AllowedCPUs= of its systemd unit",
}
_MEMORY = {
    SLURM: "ask Slurm for more with --mem",
    KUBERNETES: "raise resources.limits.memory in Kubernetes",
    DOCKER: "raise it with docker update --memory",
    SYSTEMD: "raise Memory{kind}= on its systemd unit",
}


def _launcher(case: Case) -> str:
    return (case.process.limits and case.process.limits.launcher) or ""


def for_quota(case: Case, cores: int) -> str:
    usual = "--cpus in Docker, or limits.cpu in Kubernetes"
    return _QUOTA.get(_launcher(case), usual).format(cores=cores)


def for_cpuset(case: Case, cores: int) -> str:
    return _CPUSET.get(_launcher(case), "put {cores} CPUs in its cpuset").format(cores=cores)


def for_memory(case: Case, kind: str) -> str:
    """`kind` is "high" or "max"."""
    usual = f"raise memory.{kind} in its cgroup"
    return _MEMORY.get(_launcher(case), usual).format(kind=kind.title())


def cpuset_size(case: Case) -> int | None:
    """The CPUs in its cpuset, if that keeps any of the host's from it."""
    cpuset = case.process.limits and case.process.limits.cpuset
    bounds = (part.partition("-") for part in (cpuset or "").split(","))
    size = sum(
        int(last or first) - int(first) + 1
        for first, _, last in bounds
        if (first + last).isdecimal() and first
    )
    return size if 0 < size < (case.process.host.cpus or 0) else None
