"""Only the words of a command line that are known to be no secret are kept."""

import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveprof.pollers.command_line import masked

FORMS = [
    "{}",
    "--anything={}",
    "-p{}",
    "PGPASSWORD={}",
    "db.url=postgres://me:{}@db/x",
    "https://host/path?sig={}&page=2",
    '{{"a": "two {}"}}',
    "Authorization: Basic {}",
    "serve --auth {} --port 1",
    "{}==",
    "/no/such/folder/{}",
]
secrets = st.text(string.ascii_letters + string.digits + "+/_-.!@", max_size=20).map("Zq{}".format)
before = st.lists(st.sampled_from(["--name", "-H", "--", "-c", "python", "8", "a=1"]), max_size=4)


@given(before, st.sampled_from(FORMS), secrets)
def test_a_secret_is_masked_in_any_form_and_place(words, form, secret):
    assert "Zq" not in masked(["python", "train.py", *words, form.format(secret), "--last"])


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("python -u -m vllm.serve --model org/name", "python -u -m vllm.serve --model ***"),
        ("python gone.py --lr 3e-4 --steps=10 --data /tmp depth=12", None),
        ("uv run python train.py", "uv *** python train.py"),
        ("python train -m hunter2", "python *** -m ***"),
        ("serve --password --hunter2", "serve --password ***"),
        ("python -c print(1)", "python -c ***"),
        ("serve --password 123456 --pin=1234", "serve --password *** --pin=***"),
        ("serve --account 1234567890123456", "serve --account ***"),
    ],
)
def test_what_is_kept(command, shown):
    assert masked(command.split()) == (shown or command)


def test_a_process_that_has_set_its_own_title():
    assert masked(["server --key hunter2 --port 80"]) == "server --key *** --port 80"
