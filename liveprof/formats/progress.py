from collections.abc import Callable

Progress = Callable[[str, float], None]  # What is being done, and the fraction that is done.


def quietly(stage: str, fraction: float) -> None:
    pass
