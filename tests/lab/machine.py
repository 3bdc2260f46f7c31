"""Boots a guest under qemu's software emulation, with no network, and runs one command in it."""

import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.lab import debian, supplies

_SUCCESS = "lab: the guest's command has passed"
_BOARDS = {  # With its console, the kind of its virtio devices, and qemu's package.
    "x86_64": ("q35", "ttyS0", "pci", "qemu-system-x86"),
    "aarch64": ("virt", "ttyAMA0", "device", "qemu-system-arm"),
}


@dataclass(frozen=True)
class Machine:
    architecture: str
    processor: str
    has_large_pages: bool = False
    kernel_options: str = ""

    def run(self, command, folder, variables, shares):
        """`shares` maps a folder of the guest to one of the host. Returns whether all went well."""
        board, console, bus, package = _BOARDS[self.architecture]
        qemu = f"qemu-system-{self.architecture}"
        debian.require({qemu: package, "cpio": "cpio"})
        make_kernel = supplies.large_page_kernel if self.has_large_pages else supplies.stock_kernel
        kernel = make_kernel(self.architecture)
        words = shlex.join(["env", *map("=".join, variables.items()), *map(str, command)])
        script = f"cd {shlex.quote(str(folder))} && {words} && echo {shlex.quote(_SUCCESS)}"
        with tempfile.TemporaryDirectory() as scratch:
            arguments = [
                *(qemu, "-M", board, "-cpu", self.processor, "-accel", "tcg", "-smp", "2"),
                *("-m", "3G", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot"),
                *("-serial", "stdio", "-kernel", kernel / "kernel"),
                *("-initrd", self._make_initrd(Path(scratch), kernel, script, shares)),
                *("-append", f"console={console} loglevel=1 panic=-1 {self.kernel_options}"),
            ]
            for index, path in enumerate(shares.values()):
                source = f"path={path},security_model=none,readonly=on,multidevs=remap"
                arguments += ["-fsdev", f"local,id=share{index},{source}"]
                arguments += ["-device", f"virtio-9p-{bus},fsdev=share{index},mount_tag={index}"]
            return _has_passed(arguments)

    def _make_initrd(self, scratch, kernel, script, shares):
        (root := scratch / "root").mkdir()
        for file in (supplies.busybox(self.architecture) / "busybox", *kernel.glob("*.ko*")):
            shutil.copy(file, root)
        shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
        (root / "command").write_text(script)
        (root / "shares").write_text("".join(f"{i} {each}\n" for i, each in enumerate(shares)))
        names = "\n".join(os.listdir(root)).encode()
        cpio = ["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-F", scratch / "initrd"]
        subprocess.run(cpio, input=names, cwd=root, check=True)
        return scratch / "initrd"


def _has_passed(qemu_command):
    has_passed = False
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(qemu_command, text=True, errors="replace", **pipes) as qemu:
        for line in qemu.stdout:
            print(line, end="", flush=True)
            has_passed |= line.strip() == _SUCCESS
    return has_passed
