"""A `Conversation` kept off an agent's event loop."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from valtiming.errors import ValTimingError
from valtiming.inference.conversation import Conversation
from valtiming.inference.decision import Decision
from valtiming.inference.detector import Detector, load

Model = Detector | str | os.PathLike[str]
T = TypeVar("T")

logger = logging.getLogger(__name__)


class Background:
    """Runs the conversation's methods in one thread, in the order asked. An error is reported, and the call goes on."""

    def __init__(
        self,
        model: Model,
        threshold: float | None,
        min_gap: float,
        words: bool,
        max_wait: float,
        report: Callable[[Exception], Any],
    ) -> None:
        if not model:
            raise ValTimingError("name a model: the starter was not trained on validation timing, so it is no default")
        if not max_wait >= 0:
            raise ValTimingError(f"max_wait must be 0 seconds or more, not {max_wait}")
        detector = model if isinstance(model, Detector) else load(model)
        self._conversation = Conversation(detector, threshold, min_gap, words)
        self._max_wait, self._report = max_wait, report
        self._thread = ThreadPoolExecutor(1, "valtiming")  # it ends when this object is collected

    def start(self, method: Callable[..., T], *arguments: Any) -> "asyncio.Future[T | None]":
        """Returns at once. The result is None after an error."""
        loop = asyncio.get_running_loop()

        def run() -> T | None:
            try:
                return method(self._conversation, *arguments)
            except Exception as error:
                loop.call_soon_threadsafe(self._report, error)
                return None

        return loop.run_in_executor(self._thread, run)

    def watch(self, listener: Callable[[Decision | None], Any] | None) -> None:
        """`Conversation.watch`, with the listener called on the event loop."""
        call: Callable[..., Any] = asyncio.get_running_loop().call_soon_threadsafe
        self.start(Conversation.watch, listener and partial(call, listener))

    async def in_time(self, result: "asyncio.Future[T]") -> T | None:
        """The result, or None if it takes over `max_wait`. The work goes on either way."""
        await asyncio.wait([result], timeout=self._max_wait)
        if result.done():
            return result.result()
        logger.warning("valtiming: no decision within %g s, so this turn goes without one", self._max_wait)
        return None
