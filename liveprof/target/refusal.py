from liveprof.errors import LiveprofError

# After this one, another injection would load a second copy.
STILL_LOADING = "It is busy loading libraries, and has not got to liveprof's yet."


class RefusedError(LiveprofError):
    """liveprof cannot get in, or will not risk it. The target is as it was."""

    def __init__(self, message: str, *, may_pass: bool = False) -> None:
        super().__init__(message)
        self.may_pass = may_pass  # Whether trying again later could succeed.
