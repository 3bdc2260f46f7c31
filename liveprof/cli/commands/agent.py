"""The far end of `attach HOST:PID`. It is private, to liveprof of the same version."""

from liveprof.cli import watching


def run() -> int:
    watching.require_linux()
    from liveprof.monitor.hosts.ssh.agent import Agent

    Agent().serve()
    return 0
