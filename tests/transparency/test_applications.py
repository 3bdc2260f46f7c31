"""A web server, loaders and pools, and a notebook's kernel."""

import pytest

from tests.transparency import IS_FULL
from tests.transparency.ways import assert_transparent

pytestmark = pytest.mark.timeout(1200)
ROUNDS = 4 if IS_FULL else 1


def test_gunicorn_through_recycled_workers_and_a_reload():
    facts = assert_transparent("serving", str(ROUNDS))
    assert {"wrong answers: []", "reloaded: True", "recycled: True", "server's status: 0"} <= facts


@pytest.mark.parametrize("start_method", ["fork", "spawn", *["forkserver"] * IS_FULL])
def test_a_data_loader_and_a_pool(start_method):
    facts = assert_transparent("workers", start_method, str(ROUNDS))
    assert {"loaded: [1240]", "mapped: [1240]"} <= facts


def test_a_jupyter_kernel():
    facts = assert_transparent("notebook", str(ROUNDS))
    assert {"interrupted: ['KeyboardInterrupt']", "finalized: ['[True]']"} <= facts
