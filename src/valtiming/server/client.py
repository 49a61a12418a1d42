"""The wire format: what one client's address and messages mean, and what it is sent."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from valtiming.audio.pcm import PcmBuffer
from valtiming.errors import ValTimingError
from valtiming.inference.decision import Decision
from valtiming.inference.detector import Detector

_NUMBERS = ("rate", "threshold", "min_gap", "silence", "peek")
_OFTENEST = 0.2  # seconds between running scores, each of which runs the model
_NO_SPEECH = {**dict.fromkeys(field.name for field in fields(Decision)), "validate": False}
# Each is the `Stream` method of that name, with its arguments' types.
_REQUESTS: dict[str, dict[str, tuple[type, ...]]] = {
    "end_turn": {"text": (str,)},
    "cancel_turn": {},
    "agent_started": {},
    "agent_stopped": {},
    "user_started": {"ago": (int, float)},
}


class Client:
    """`hear`, `answer` and `end_utterance` run the model, and return the messages to send."""

    def __init__(self, detector: Detector, defaults: Mapping[str, Any], query: Mapping[str, str]) -> None:
        if unknown := sorted(query.keys() - {*_NUMBERS, "format", "token"}):
            raise ValTimingError(f"unknown option {unknown[0]!r}; the options are format, token, {', '.join(_NUMBERS)}")
        if "rate" not in query:
            raise ValTimingError("the address must state the sampling rate, as in /?rate=16000")
        options = {**defaults, **{name: _number(name, query[name]) for name in _NUMBERS if name in query}}
        rate, peek = options.pop("rate"), options.pop("peek", math.inf)
        if not peek >= _OFTENEST:
            raise ValTimingError(f"peek must be {_OFTENEST} seconds or more, not {peek}")
        self._stream = detector.stream(rate, **options)
        self._rate = int(rate)
        self._peek_every = self._until_peek = peek * rate
        self.audio = PcmBuffer(query.get("format", "s16le"))
        self.bytes_per_second = self._rate * self.audio.width
        self.silence: float = options["silence"]
        self.hears_quickly = detector.backend == "onnx" and bool(detector.hearing.block_samples)  # a compact model

    @property
    def room(self) -> int:
        """How many more bytes of audio could give no message. Below 0, it is time to `hear`."""
        return (math.ceil(min(self._stream.slack, self._until_peek - 1)) - len(self.audio)) * self.audio.width

    def hear(self) -> list[str]:
        """At most a second of the waiting audio, so that other clients get their turn."""
        samples = self.audio.take(math.ceil(min(self._rate, self._until_peek)))
        messages = _utterances(self._stream.feed(samples))
        self._until_peek -= len(samples)
        if self._until_peek <= 0:
            self._until_peek = self._peek_every
            if so_far := self._stream.peek():
                messages.append(_message("peek", vars(so_far)))
        return messages

    def end_utterance(self) -> list[str]:
        return self._hear_all() + _utterances(self._stream.end_utterance())

    def answer(self, text: bytes) -> list[str]:
        """A request that makes no sense changes nothing, and gets an error that does not quote it."""
        messages, echo = self._hear_all(), {}
        try:
            request = _parsed(text)
            echo = {"id": request.pop("id")} if "id" in request else {}
            kind = _checked(request)
            if kind == "end_turn":
                messages += self.end_utterance()
                turn = self._stream.end_turn(**request)
                return [*messages, _message("turn", echo | (vars(turn) if turn else _NO_SPEECH))]
            messages += _utterances(getattr(self._stream, kind)(**request) or [])
            return [*messages, _message("ok", echo)] if echo else messages
        except ValTimingError as error:
            return [*messages, _message("error", echo | {"message": str(error)})]

    def _hear_all(self) -> list[str]:
        messages = []
        while len(self.audio):
            messages += self.hear()
        return messages


def _parsed(text: bytes) -> dict[str, Any]:
    """Its fields, without those that are null."""
    try:
        request = json.loads(text)
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        raise ValTimingError('audio goes in binary messages; text must be a JSON object, such as {"type": "end_turn"}')
    if not isinstance(request.get("id"), str | int | float | None):
        raise ValTimingError("id must be a string or a number")
    return {name: value for name, value in request.items() if value is not None}


def _checked(request: dict[str, Any]) -> str:
    """Takes out the request's type, and leaves its arguments."""
    kind = request.pop("type", None)
    if not isinstance(kind, str) or kind not in _REQUESTS:
        raise ValTimingError(f"type must be one of {', '.join(_REQUESTS)}")
    arguments = _REQUESTS[kind]
    for name, value in request.items():
        if name not in arguments:
            raise ValTimingError(f"{kind} takes only {' and '.join(['id', *arguments])}")
        if type(value) not in arguments[name]:
            raise ValTimingError(f"{name} must be {'a string' if str in arguments[name] else 'a number'}")
    return kind


def _utterances(decisions: list[Decision]) -> list[str]:
    return [_message("utterance", vars(decision)) for decision in decisions]


def _message(kind: str, content: Mapping[str, Any]) -> str:
    return json.dumps({"type": kind, **content})


def _number(name: str, text: str) -> Any:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise ValTimingError(f"{name} must be a number, not {text!r}") from None
