"""A real sshd and a real Prometheus, on loopback, with all their files in one folder."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import until

SSHD = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")
needs_sshd = pytest.mark.skipif(
    not (SSHD and shutil.which("ssh")), reason="OpenSSH is not installed"
)
needs_prometheus = pytest.mark.skipif(
    not shutil.which("prometheus"), reason="Prometheus is not installed"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()


class _Server:
    def _start(self, *command):
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        until(self._is_listening)

    def _is_listening(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Sshd(_Server):
    """`flags` make liveprof reach it as the host `box`."""

    def __init__(self, folder):
        self.port, key = free_port(), folder / "key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
            "PidFile none\nStrictModes no\nPasswordAuthentication no\n"
            f"SetEnv PYTHONPATH={Path(__file__).parents[2]}\n"  # The agent must be of this build.
            f"UsePAM {'yes' if os.geteuid() == 0 else 'no'}\n"
        )
        (folder / "known_hosts").write_text(
            f"[127.0.0.1]:{self.port} {(folder / 'key.pub').read_text()}"
        )
        (folder / "config").write_text(
            f"Host box\nHostName 127.0.0.1\nPort {self.port}\nUser {getpass.getuser()}\n"
            f"IdentityFile {key}\nIdentitiesOnly yes\nUserKnownHostsFile {folder}/known_hosts\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        self.flags = ("--ssh", f"ssh -F {folder}/config")
        self._start(SSHD, "-D", "-e", "-f", folder / "sshd_config")

    def sessions(self):
        return psutil.Process(self.process.pid).children()


class Prometheus(_Server):
    def __init__(self, folder, target):
        self.port = free_port()
        job = {
            "job_name": "liveprof",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [target]}],
        }
        (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        self._start(
            "prometheus",
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address=127.0.0.1:{self.port}",
        )

    def value_of(self, query):
        try:
            answer = fetch(
                f"http://127.0.0.1:{self.port}/api/v1/query?query={urllib.parse.quote(query)}"
            )
        except OSError:  # It is still starting.
            return None
        return next(
            (float(each["value"][1]) for each in json.loads(answer)["data"]["result"]), None
        )
