"""Checks of what callers pass, so that a mistake raises `Error` and names its argument."""

import operator
import os
from typing import Any

from ._native import Error


def whole(name: str, value: Any, least: int = 0, bits: int = 31) -> int:
    """An integer from `least` on that fits `bits` bits. NumPy's count too, since a data frame hands those out."""
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or not least <= number < 2**bits:
        raise Error(f"{name} is a whole number from {least} on, not {value!r}")
    return number


def path(name: str, value: object) -> str:
    """A path as a string, with `~` expanded."""
    if not isinstance(value, str | os.PathLike):
        raise Error(f"{name} is a path, not of type {type(value).__name__}")
    return os.path.expanduser(os.fsdecode(value))


def optional_path(name: str, value: object) -> str | None:
    return None if value is None else path(name, value)


def local_path(name: str, value: object) -> str:
    """The path of an input, which must not be a URL."""
    text = path(name, value)
    if "://" in text and not os.path.exists(text):
        raise Error(f"{text}: a URL is not fetched; give a binary file object, such as fsspec.open(url).open()")
    return text


def optional_whole(name: str, value: object) -> int | None:
    return None if value is None else whole(name, value)


def top(value: object) -> int | None:
    return optional_whole("top", value)


def optional_word(name: str, value: object) -> str | None:
    return None if value is None else word(name, value)


def word(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise Error(f"{name} is a string, not {value!r}")
    return value


def steps(value: object) -> tuple[int, int]:
    """The first step and the last, from one number, a range, or a pair that includes both ends."""
    problem = Error(f"steps is a step's number, such as 5, or steps in a row, such as range(5, 8); not {value!r}")
    ends: tuple[object, object]
    match value:
        case range(step=1):
            ends = (value.start, value.stop - 1)
        case tuple((start, end)):
            ends = (start, end)
        case _:
            ends = (value, value)
    try:
        first = whole("steps", ends[0], bits=63)
        last = whole("steps", ends[1], bits=63)
    except Error:
        raise problem from None
    if first > last:
        raise problem
    return first, last


def words(name: str, value: object) -> list[str]:
    """One word, or a list of them."""
    given = value if isinstance(value, list | tuple) else [value]
    return [word(name, item) for item in given]
