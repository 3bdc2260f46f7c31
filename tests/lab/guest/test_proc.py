"""The ways in which `/proc` is mounted, and programs are started, on other people's servers."""

import os

from tests.lab.guest.fixtures import AS_USER, USERS_LIVEPROF
from tests.support.commands import Recording, liveprof


def with_proc(options):
    return (
        "unshare",
        "-m",
        "sh",
        "-c",
        f'mount -t proc -o {options} proc /proc && exec "$@"',
        "sh",
    )


def test_a_process_behind_hidepid_is_not_said_to_be_absent():
    command = (*with_proc("hidepid=invisible"), *USERS_LIVEPROF)
    for name, rest in (("record", ("-o", "/tmp/hidden.mcap")), ("dump", ())):
        message = liveprof(name, os.getpid(), *rest, command=command).stderr
        assert "hidepid" in message
        assert f"-m liveprof {name} {os.getpid()}" in message.partition("sudo")[2]
    assert "There is no process" in liveprof("doctor", 999_999, command=command).stderr


def test_a_proc_with_nothing_but_processes(start):
    target = start("spans_only", prefix=AS_USER)
    with Recording(target.pid, command=(*with_proc("subset=pid"), *USERS_LIVEPROF)) as recording:
        recording.until(lambda report: report["functions"])
        target("work", 2)
    assert recording.report["host"]["memory"] is None
    assert {row["name"]: row["calls"] for row in recording.report["spans"]}["outer"] == 2


def test_an_exec_is_followed_without_address_randomisation(start):
    target = start("plain", prefix=(*AS_USER, "setarch", "-R"))
    target.send("exec_again")
    target.answer()
    with Recording(target.pid, command=USERS_LIVEPROF) as recording:
        target.send("exec_again")
        recording.until(lambda report: len(report["processes"]) == 2)
    assert [each["ending"] for each in recording.report["processes"]] == ["exec", "detach"]
