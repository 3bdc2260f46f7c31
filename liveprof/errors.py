class LiveprofError(Exception):
    """A failure whose message, the cause and then the next step, is meant for the user."""
