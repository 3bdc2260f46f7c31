"""The fixtures that start targets. The lab's guests use them too."""

import contextlib

import pytest

from tests.support import native
from tests.support.target import Target


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start(cleanup):
    """Starts one of the Python programs in `targets/`."""
    return lambda *arguments, **options: cleanup.enter_context(Target(*arguments, **options))


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Builds one of the C programs in `targets/native/`."""
    return native.Compiler(tmp_path_factory.mktemp("native"))


@pytest.fixture
def start_native(cleanup, compiled):
    def start_native(name, *arguments, **options):
        return cleanup.enter_context(native.NativeTarget([compiled(name), *arguments], **options))

    return start_native
