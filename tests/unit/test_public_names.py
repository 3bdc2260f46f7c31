"""What the manual shows to users cannot be renamed by accident."""

from tests import public_names


def test_every_pinned_name_is_present_and_every_present_name_is_pinned():
    present, pinned = public_names.present(), public_names.pinned()
    assert not pinned - present, "users depend on these"
    assert not present - pinned, "pin these with `python -m tests.public_names`"
