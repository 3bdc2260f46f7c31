"""How to raise a limit, in the terms of whatever has set it."""

from liveprof.analysis.findings.finding import Case
from liveprof.protocol.events.limits import DOCKER, KUBERNETES, SLURM, SYSTEMD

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


def for_quota(case: Case, cores: int, parent: str | None) -> str:
    """Only a job's or a pod's own group gets its quota from the settings of those in it."""
    if parent and _launcher(case) not in (SLURM, KUBERNETES):
        return f"set cpu.max on {parent}, or CPUQuota={cores}00% if that is a systemd slice"
    usual = "--cpus in Docker, or limits.cpu in Kubernetes"
    return _QUOTA.get(_launcher(case), usual).format(cores=cores)


def for_cpuset(case: Case, cores: int) -> str:
    return _CPUSET.get(_launcher(case), "put {cores} CPUs in its cpuset").format(cores=cores)


def for_memory(case: Case, kind: str) -> str:
    """`kind` is "high" or "max"."""
    usual = f"raise memory.{kind} in its cgroup"
    return _MEMORY.get(_launcher(case), usual).format(kind=kind.title())
