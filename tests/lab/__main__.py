"""Runs tests on Debian's kernels under qemu. It needs a Debian host, and fetches the rest."""

import argparse
import functools
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.lab import supplies
from tests.lab.machine import Machine
from tests.lab.supplies import REPOSITORY
from tests.support import models
from tests.support.commands import compile_as_pip_does


class Session(NamedTuple):
    machine: Machine
    tests: tuple[str, ...]
    cgroup_version: int = 2


GUEST = "tests/lab/guest"
X86_64 = Machine("x86_64", "max")
PORT = (
    f"{GUEST}/test_port.py",
    *(f"tests/e2e/attach/test_{each}.py" for each in ("injector", "system_calls")),
)
HOOKS = ("tests/e2e/engines/test_probe_flag.py", f"{GUEST}/test_engines.py")
SESSIONS = {
    "x86_64": Session(
        X86_64, tuple(f"{GUEST}/test_{each}.py" for each in ("limits", "proc", "yama"))
    ),
    "x86_64-cgroup1": Session(X86_64, (f"{GUEST}/test_limits.py",), cgroup_version=1),
    "aarch64": Session(Machine("aarch64", "neoverse-n1"), (*PORT, *HOOKS)),
    # This processor has SVE and signs return addresses, as a Grace does.
    "aarch64-64k": Session(
        Machine("aarch64", "max,pauth-impdef=on", True, "proc_mem.force_override=ptrace"),
        (*PORT, *HOOKS),
    ),
}
# Such a wait is only interrupted in its first 3 ms, which an emulated injector seldom catches.
TOO_QUICK = [
    f"--deselect={PORT[1]}::test_a_busy_or_waiting_target_does_not_notice[{program}]"
    for program in ("epoll_wait", "accept_timeout")
]
SMOKE_SESSIONS = ("x86_64", "aarch64")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other arguments go to pytest in the guests."
    )
    parser.add_argument("--smoke", action="store_true", help="only a few tests")
    parser.add_argument("--session", choices=SESSIONS, action="append", help="may be repeated")
    options, for_pytest = parser.parse_known_args()
    failed = []
    for name in options.session or (SMOKE_SESSIONS if options.smoke else SESSIONS):
        started = time.monotonic()
        failed += [] if run(SESSIONS[name], options.smoke, for_pytest) else [name]
        print(f"lab: {name} took {time.monotonic() - started:.0f} s", flush=True)
    sys.exit(f"lab: failed in {', '.join(failed)}" if failed else 0)


def run(session, is_smoke, for_pytest):
    architecture = session.machine.architecture
    variables = {
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
        "LAB_CGROUP_VERSION": str(session.cgroup_version),
    }
    is_named = any(each.startswith("tests/") for each in for_pytest)
    tests = [each for each in session.tests if each.startswith(GUEST) or not is_smoke]
    pytest = ["-m", "pytest", "-v", "--noconftest", "-p", "no:cacheprovider", "-o", "addopts=-ra"]
    pytest += [
        "-p",
        "pytest_timeout",
        "--timeout=1200",
        "-p",
        "tests.lab.guest.fixtures",
        *TOO_QUICK,
    ]
    pytest += [*(["-m", "smoke"] if is_smoke else []), *([] if is_named else tests), *for_pytest]
    if architecture == platform.machine():
        compile_as_pip_does()
        folders = ("/usr", sys.base_prefix, sys.prefix, str(REPOSITORY))
        outermost = (a for a in folders if not any(a.startswith(f"{b}/") for b in folders))
        shares = {each: each for each in outermost}
        return session.machine.run([sys.executable, *pytest], REPOSITORY, variables, shares)
    shares = {
        "/usr": supplies.system(architecture) / "usr",
        "/opt/installed": Path(installation(architecture).name),
        "/opt/dependencies": supplies.dependencies(architecture),
    }
    if not is_smoke:
        shares["/opt/engines"] = supplies.engines(architecture)
        shares["/opt/t5-small"] = Path(models.for_ctranslate2(models.T5))
        shares["/opt/minilm"] = minilm_folder()
    # The injector ignores PYTHONPATH, and needs nothing but the folder of its own package.
    variables["PYTHONPATH"] = "/opt/installed:/opt/dependencies:/opt/engines"
    return session.machine.run(["python3", *pytest], "/opt/installed", variables, shares)


def minilm_folder():
    (folder := supplies.CACHE / "minilm").mkdir(exist_ok=True)
    shutil.copyfile(models.minilm(), folder / "model.onnx")
    return folder


@functools.cache
def installation(architecture):
    """A temporary folder with liveprof from a wheel that was built for the guest, and the tests."""
    scratch = tempfile.TemporaryDirectory()
    folder = Path(scratch.name)
    folder.chmod(0o755)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(
        build, cwd=REPOSITORY, env=os.environ | {"LIVEPROF_ARCH": architecture}, check=True
    )
    shutil.copytree(REPOSITORY / "tests", folder / "tests", symlinks=True)
    shutil.copy(REPOSITORY / "pyproject.toml", folder)
    supplies.install(folder, architecture, "--no-deps", *folder.glob("*.whl"))
    return scratch


if __name__ == "__main__":
    main()
