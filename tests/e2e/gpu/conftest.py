import pytest

from tests.support.system import null_cuda


@pytest.fixture(scope="session")
def null_python(tmp_path_factory):
    if not null_cuda.PYTHON:
        pytest.skip("LIVEPROF_TEST_CUDA names no Python with PyTorch's CUDA wheel")
    return null_cuda.build_runtime(tmp_path_factory.mktemp("null"))


@pytest.fixture
def on_null_cuda(start, null_python, driver):
    """Starts `on_null_cuda.py`. A liveprof with `driver.env` sees its GPUs in NVML, as 3 and 2."""
    driver.env["NULL_CUDA"] = "1"
    return lambda **env: start("on_null_cuda", python=null_python, env=driver.env | env)
