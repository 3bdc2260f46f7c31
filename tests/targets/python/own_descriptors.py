"""Closes descriptors that it never opened, as a daemon does."""

import os

from commands import serve


def close_all():
    os.closerange(3, 4096)


serve(globals())
