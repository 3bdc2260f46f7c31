class LiveprofError(Exception):
    """A failure whose message, the cause and then the next step, is meant for the user."""

    def __init__(self, *message: object, status: int = 1) -> None:
        super().__init__(*message)
        self.status = status
