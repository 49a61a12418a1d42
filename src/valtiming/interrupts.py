"""Keeping Ctrl-C from being lost inside compiled libraries."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


@contextmanager
def interrupt_held() -> Iterator[None]:
    """Put off Ctrl-C until the block ends.

    PyAV ends its loops by raising and catching exceptions. It runs a little Python to build each one's traceback, and
    discards whatever that raises, a KeyboardInterrupt included.
    """
    held: list[Callable[[], object]] = []
    try:
        with _intercepted(held.append):
            yield
    finally:
        if held:
            held[0]()


def interrupted_between(items: Iterator[T]) -> Iterator[T]:
    """Put off Ctrl-C while each item is made."""
    while True:
        with interrupt_held():
            item = next(items, None)
        if item is None:
            return
        yield item


@contextmanager
def interrupt_restored() -> Iterator[None]:
    """Report Ctrl-C as itself. One that lands in a compiled module's import comes out as an ImportError."""
    pressed = threading.Event()

    def remember(deliver: Callable[[], object]) -> None:
        pressed.set()
        deliver()

    try:
        with _intercepted(remember):
            yield
    except Exception as error:
        if pressed.is_set():
            raise KeyboardInterrupt from error
        raise


@contextmanager
def _intercepted(receive: Callable[[Callable[[], object]], None]) -> Iterator[None]:
    """On Ctrl-C, give `receive` a function that does what Ctrl-C would have done. Only the main thread is signalled."""
    usual: Any = signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None
    if not callable(usual):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: receive(lambda: usual(*arguments)))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
