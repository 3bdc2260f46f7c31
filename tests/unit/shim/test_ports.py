"""All that belongs to one processor lies in its port's folders, in C and in the injector."""

import re
from pathlib import Path

import pytest

from liveprof.attach import arch
from liveprof.shim import build

PACKAGE = build.SOURCE_FOLDER.parents[1]
C_PORTS, PYTHON_PORTS = build.SOURCE_FOLDER / "arch", Path(arch.__file__).parent
SUFFIXES = (".c", ".h", ".S", ".inc", ".py")

SIGNS = {
    "a processor's name": r"(?i:x86|amd64|aarch64|arm64)",
    "inline assembly": r"\b(__)?asm(__)?\b|\.intel_syntax|\.cfi_",
    "an intrinsic": r"__builtin_ia32|intrin\.h|cpuid|rdtsc|xsave|xstate",
    "a register": r"\b((orig_)?r[abcd]x|r[sd]i|r[sbi]p|r[89]|r1[0-5]|e[abcd]x|eflags|[xyz]mm\d+)\b",
    "machine code": r"bytes\.fromhex|(\\x[0-9a-f]{2}){2}",
    "a system call's number": r"\bsyscall\(\d|#define SYS_|__NR_",
    "a page size": r"PAGE_?\w* (= )?4096",
}


def signs_in(text):
    return [
        (number, name)
        for number, line in enumerate(text.split("\n"), 1)
        for name, pattern in SIGNS.items()
        if re.search(pattern, line)
    ]


def ports_in(folder):
    return [each for each in folder.iterdir() if each.is_dir() and each.name != "__pycache__"]


def portable_files():
    ports = {*ports_in(C_PORTS), *ports_in(PYTHON_PORTS)}
    # These two select the port, and name one as an example.
    selectors = (C_PORTS / "port.h", PYTHON_PORTS / "__init__.py")
    files = (
        path
        for folder in ("shim", "attach", "engines", "pollers", "sampler")
        for path in (PACKAGE / folder).rglob("*")
    )
    return [
        path
        for path in files
        if path.suffix in SUFFIXES and path not in selectors and ports.isdisjoint(path.parents)
    ]


def test_portable_files_have_nothing_of_one_processor():
    files = portable_files()
    assert {"entry.c", "injector.py", "build.py"} <= {path.name for path in files}
    found = [
        f"{path.relative_to(PACKAGE)}:{number} has {name}"
        for path in files
        for number, name in signs_in(path.read_text())
    ]
    assert not found, "\n".join(found)


def test_no_module_imports_a_port_by_name():
    names = "|".join(port.name for port in ports_in(PYTHON_PORTS))
    pattern = re.compile(rf"attach\.arch(\.| import )({names})")
    files = (path for path in PACKAGE.rglob("*.py") if PYTHON_PORTS not in path.parents)
    assert [str(path) for path in files if pattern.search(path.read_text())] == []


def test_each_port_has_both_halves():
    assert {each.name for each in ports_in(C_PORTS)} == {
        each.name for each in ports_in(PYTHON_PORTS)
    }


@pytest.mark.parametrize("sign", SIGNS)
def test_each_sign_is_found_in_the_x86_64_port(sign):
    files = (path for ports in (C_PORTS, PYTHON_PORTS) for path in (ports / "x86_64").glob("*.*"))
    assert sign in {name for path in files for _, name in signs_in(path.read_text())}
