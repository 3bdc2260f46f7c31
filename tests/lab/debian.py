"""Takes packages from this host's Debian sources for any architecture, and installs none."""

import getpass
import os
import re
import shutil
import subprocess


def require(packages_by_program):
    """Makes sure that the host has these programs."""
    missing = [name for program, name in packages_by_program.items() if not shutil.which(program)]
    install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing]
    if missing and os.geteuid() != 0:
        raise SystemExit(f"The lab needs more programs on this host: sudo {' '.join(install)}")
    if missing:
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)


class Archive:
    """apt with a state of its own in `folder`, in which nothing counts as installed."""

    def __init__(self, architecture, folder):
        self._folder = folder
        for each in ("lists", "archives"):
            (folder / each / "partial").mkdir(parents=True, exist_ok=True)
        (folder / "status").touch()
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Sandbox::User": getpass.getuser(),
            "Dir::Cache": folder,
            "Dir::State::lists": folder / "lists",
            "Dir::State::status": folder / "status",
            "Dir::State::extended_states": folder / "marks",
        }
        self._options = ["-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        self._run("apt-get", "update")

    def _run(self, program, *arguments):
        command = [program, *self._options, *arguments]
        return subprocess.check_output(command, cwd=self._folder, text=True)

    def dependency_of(self, package):
        """The first one. For a kernel's metapackage, that is the newest kernel."""
        return re.search(r"Depends: (\S+)", self._run("apt-cache", "depends", package))[1]

    def newest(self, pattern):
        names = self._run("apt-cache", "search", "--names-only", pattern).splitlines()
        return max((each.split()[0] for each in names), key=_numbers_in)

    def unpack(self, package, destination, *patterns):
        self._run("apt-get", "download", package)
        (file,) = self._folder.glob(f"{package}_*.deb")
        _extract(file, destination, patterns)

    def unpack_with_dependencies(self, packages, root):
        self._run("apt-get", "install", "-y", "-d", "--no-install-recommends", *packages)
        # Some packages still put files in /lib, which is only a link to /usr/lib.
        for name in ("bin", "sbin", "lib"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        for file in (self._folder / "archives").glob("*.deb"):
            _extract(file, root)


def _numbers_in(name):
    return [int(each) for each in re.findall(r"\d+", name)]


def _extract(file, destination, patterns=()):
    destination.mkdir(parents=True, exist_ok=True)
    tar = ["tar", "-x", "--keep-directory-symlink", "-C", destination, "--wildcards", *patterns]
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", file], stdout=subprocess.PIPE) as content:
        subprocess.run(tar, stdin=content.stdout, check=True)
    file.unlink()
