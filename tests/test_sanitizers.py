"""The shim's own code under AddressSanitizer and ThreadSanitizer."""

import shutil
import subprocess

import pytest

from liveprof.protocol.events import Calls, OpCalls
from liveprof.protocol.plan import HookPlan
from liveprof.shim import build
from tests.support import native
from tests.support.garbage import send_garbage
from tests.support.shim import subscribed


@pytest.mark.skipif(not shutil.which("gcc"), reason="the sanitizers come with gcc")
@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_hooks_viewers_and_garbage_at_once(tmp_path, sanitizer):
    program = tmp_path / "hook_storm"
    flags = [*build.LANGUAGE_FLAGS, "-g", "-O1", f"-fsanitize={sanitizer}", "-fno-sanitize-recover"]
    sources = [*build.sources(), native.FOLDER / "hook_storm.c"]
    subprocess.run(
        ["gcc", *flags, "-I", build.SOURCE_FOLDER, *sources, "-o", program, "-ldl"], check=True
    )

    with (tmp_path / "errors").open("w+") as errors:
        options = {"stdin": subprocess.PIPE, "stderr": errors}
        # Older sanitizers cannot live with the address randomization of newer kernels. At full
        # priority, the storm would starve the targets of the tests beside it.
        command = ["nice", "-n", "5", "setarch", "-R", program]
        with native.NativeTarget(command, **options) as target:
            for _ in range(4):
                batches = []
                with subscribed(target.pid, batches.append) as subscription:
                    subscription.lease(HookPlan(modules=((1, 2, 3, "module"),)))
                    subscription.request("capture", span=10**9)
                    for request in ("flush", "keyframe") * 3:
                        target.await_beats(2)
                        subscription.request(request)
                    while subscription.request("captured"):
                        pass
                assert any(batch[OpCalls] for batch in batches)
                assert any(batch[Calls] for batch in batches)
            send_garbage(target, examples=40)
            target.process.stdin.close()
            status = target.process.wait()
        errors.seek(0)
        assert (errors.read(), status) == ("", 0)
