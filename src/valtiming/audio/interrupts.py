"""Keeping Ctrl-C from being lost inside PyAV.

PyAV ends its loops by raising and catching exceptions. Its compiled code runs a little Python to build each one's
traceback, and discards whatever that raises, a KeyboardInterrupt included.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


@contextmanager
def interrupt_held() -> Iterator[None]:
    """Put off Ctrl-C until the block ends."""
    handler = signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
    if not callable(handler):
        yield
        return
    caught: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


def interrupted_between(items: Iterator[T]) -> Iterator[T]:
    """Put off Ctrl-C while each item is made."""
    while True:
        with interrupt_held():
            item = next(items, None)
        if item is None:
            return
        yield item
