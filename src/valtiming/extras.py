"""Telling a user which extra to install."""

from collections.abc import Iterator
from contextlib import contextmanager

from valtiming.errors import ValTimingError


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Turn a package that the block cannot import into one line on how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ValTimingError(
            f"{what} needs {error.name}, which is not installed: in the checkout, run pip install '.[{extra}]'"
        ) from error
