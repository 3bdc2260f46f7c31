"""Files that are past a limit are refused, with little memory and time to do it in."""

import gzip
import os
import pickle
import resource

import pytest

from tests.support.commands import liveprof

MIB = 1 << 20
KERNELS = b"Name,Accelerator Core,Start Time(us),Duration(us),Stream ID\n"


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (lambda: pickle.dumps({"segments": [{"blocks": [{}] * 9000}] * 9000}), "1,000,000 blocks"),
        (lambda: b"\x80\x04\x8c\x08segments" + b"}" * 40 * MIB, "too many values"),
        (
            lambda: gzip.compress(b"\x80\x04\x8c\x08segments") + gzip.compress(bytes(MIB)) * 2000,
            "256 MiB",
        ),
        (lambda: b"".join(b"main;f%d;g;h;i;j 1\n" % i for i in range(10**6)), "200,000 blocks"),
        (
            lambda: KERNELS + b"".join(b"k,AI_CORE,1,1,%d\n" % i for i in range(10**6)),
            "4,096 threads",
        ),
    ],
    ids=["shared lists", "many dictionaries", "gzip", "stacks", "streams"],
)
def test_a_file_that_would_unfold_into_gigabytes_is_refused(tmp_path, content, limit):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    (tmp_path / "file").write_bytes(content())
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    finished = liveprof("report", tmp_path / "file", preexec_fn=cap, env=env)
    assert (finished.returncode, limit in finished.stderr) == (1, True), finished.stderr
