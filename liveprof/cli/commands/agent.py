"""The far end of `attach HOST:PID`. Only a viewer of the same build talks to it."""

from liveprof.cli import watching


def run() -> int:
    watching.require_linux()
    from liveprof.monitor.hosts.ssh.agent import Agent

    Agent().serve()
    return 0
