"""The Gradio API, for `gradio_client` and curl: the page's decisions, under its limits and its promise to keep nothing.

Left to itself, Gradio would keep each upload, fetch any address that a caller names, and remember each caller's inputs.
"""

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import gradio
from gradio.state_holder import SessionState, StateHolder
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from valtiming.errors import ValTimingError
from valtiming.inference.decision import Policy, decide
from valtiming.inference.detector import Detector
from valtiming.space.analysis import analyse, score_sentence
from valtiming.space.settings import Refusal, Settings
from valtiming.space.uploads import Uploads, chunks
from valtiming.space.views import WORDS

_PREFIX = "/gradio_api/"
_CALLS = re.compile(r"queue/join|(call|run|api)/.+|cancel|reset/?")
_OPEN = re.compile(rf"{_CALLS.pattern}|upload|queue/data|info/?|openapi\.json|heartbeat/.+|startup-events")


class Api:
    """Adds the endpoints to `app`, which has yet to be launched."""

    def __init__(
        self, app: gradio.Server, detector: Detector, settings: Settings, uploads: Uploads, turns: asyncio.Semaphore
    ) -> None:
        self._app, self._detector, self._settings, self._uploads, self._turns = app, detector, settings, uploads, turns
        self._threshold = detector.threshold if settings.threshold is None else settings.threshold
        self._unread: set[str] = set()
        app.state_holder = _Forgetful()
        app.add_middleware(_Gate)
        app.post(f"{_PREFIX}upload")(uploads.set_aside)  # in place of Gradio's
        app.api(self.detect, name="detect", concurrency_limit=None)
        if detector.reads_words:
            app.api(self.score, name="score", concurrency_limit=None)

    async def detect(
        self, audio: gradio.FileData, transcript: gradio.FileData | None = None, threshold: float | None = None
    ) -> dict[str, Any]:
        """Decide, at the end of each utterance in a recording, whether a listener should validate.

        Args:
            audio: The recording, uploaded with this call.
            transcript: Its utterances' times and words, as a table, subtitles, Whisper's JSON, TextGrid or ELAN.
            threshold: The least probability that validates, in place of the model's own.
        """
        given: dict[str, Any] = {"audio": audio} | ({} if transcript is None else {"transcript": transcript})
        tokens = {field: str(file.get("path")) if isinstance(file, dict) else "" for field, file in given.items()}
        with self._in_english(), self._uploads.claimed(tokens) as files:
            policy = self._policy(threshold)
            async with self._turns:
                analysis = await asyncio.to_thread(analyse, self._detector, self._settings, **files)
        decisions = decide(analysis.decisions, policy.threshold, self._settings.min_gap)
        notices = [notice.english for notice in analysis.notices]
        if analysis.mixed:
            notices.append(WORDS["page"]["mixed"][0].format(count=analysis.mixed))
        if analysis.words_unread:
            notices.append(WORDS["page"]["words_unread"][0])
        rows = [asdict(decision) | {"text": text} for decision, text in zip(decisions, analysis.texts, strict=True)]
        return {"decisions": rows, "notices": notices}

    def score(self, text: str, threshold: float | None = None) -> dict[str, Any]:
        """Decide, from its words alone, whether a listener should validate after a sentence.

        Args:
            text: What the speaker said.
            threshold: The least probability that validates, in place of the model's own.
        """
        with self._in_english():
            decision = self._policy(threshold).decide(score_sentence(self._detector, text))
        return {"probability": decision.probability, "validate": decision.validate}

    def forget_unread(self) -> None:
        """Drop the answers that were ready at the last call of this too: Gradio would hold them until they are read."""
        queue, unread = self._app.get_blocks()._queue, set()
        for session, events in list(queue.pending_event_ids_session.items()):
            ready = {event for event in list(events) if event not in queue.event_ids_to_events}
            if ready & self._unread:
                queue.pending_messages_per_session.pop(session, None)
                queue.pending_event_ids_session.pop(session, None)
            unread |= ready
        self._unread = unread

    def _policy(self, threshold: object) -> Policy:
        if not isinstance(threshold, int | float | None):
            raise ValTimingError(f"the threshold must be a number, not {threshold!r}")
        return Policy(self._threshold if threshold is None else threshold)

    @contextmanager
    def _in_english(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            message = WORDS["notices"][refusal.key][0].format(**self._settings.limits)
            raise gradio.Error(f"{message} {refusal.detail}".strip(), print_exception=False) from None
        except ValTimingError as error:
            raise gradio.Error(str(error), print_exception=False) from None


class _Forgetful(StateHolder):
    """Gives each call a session of its own, which goes when the call ends."""

    def __getitem__(self, session_id: str) -> SessionState:
        return SessionState(self.blocks)


class _Gate:
    """Closes Gradio's routes that store, serve or fetch files. Calls pass without the mark that makes it fetch one."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        _, gradios, route = scope.get("path", "").partition(_PREFIX)
        if gradios and not _OPEN.fullmatch(route):
            return await JSONResponse({"detail": "Not Found"}, 404)(scope, receive, send)
        if not (_CALLS.fullmatch(route) and scope.get("method") == "POST"):
            return await self._app(scope, receive, send)
        try:
            body = b"".join([chunk async for chunk in chunks(Request(scope, receive), megabytes=1)])
            call = json.loads(body, object_hook=lambda fields: {key: fields[key] for key in fields if key != "meta"})
        except (ValueError, RecursionError):
            return await JSONResponse({"detail": "A call must be JSON of at most 1 MB."}, 400)(scope, receive, send)
        unsent: list[Message] = [{"type": "http.request", "body": json.dumps(call).encode()}]

        async def replay() -> Message:
            return unsent.pop() if unsent else await receive()

        await self._app(scope, replay, send)
