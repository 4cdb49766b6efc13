"""What the recorder says. Standard output belongs to the user's program."""

import sys
import warnings
from contextlib import suppress

from .job import current_rank


def say(text: str) -> None:
    show(f"rooftrace: {text}")


def say_once_for_job(text: str) -> None:
    """For what every rank would say alike."""
    if current_rank() == 0:
        say(text)


def show(text: str) -> None:
    with suppress(OSError, ValueError):  # A closed or ASCII-only stream must not end the training.
        if sys.stderr is not None:
            sys.stderr.write(text + "\n")
            sys.stderr.flush()


def warn(text: str) -> None:
    try:
        warnings.warn(f"rooftrace: {text}", RuntimeWarning, stacklevel=2)
    except RuntimeWarning:  # The program turns warnings into errors.
        say(text)


def reason(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
