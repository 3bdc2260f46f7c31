"""The error that says why liveprof is not in a process."""

from liveprof.errors import LiveprofError


class RefusedError(LiveprofError):
    """liveprof cannot get in, or will not risk it. The target is unchanged."""

    def __init__(self, message: str, *, may_pass: bool = False) -> None:
        super().__init__(message)
        self.may_pass = may_pass  # Whether trying again later could succeed.
