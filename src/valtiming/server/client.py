"""The wire format: what one client's address and messages mean, and what it is sent."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from valtiming.audio.pcm import PcmBuffer
from valtiming.errors import ValTimingError
from valtiming.inference.decision import Decision
from valtiming.inference.detector import Detector

_NUMBERS = ("rate", "threshold", "min_gap", "silence", "peek")
_OFTENEST = 0.2  # seconds between running scores, each of which runs the model
_NO_SPEECH = {**dict.fromkeys(field.name for field in fields(Decision)), "validate": False}


class Client:
    """`hear` and `answer` run the model. The rest is cheap enough for an event loop."""

    def __init__(self, detector: Detector, defaults: Mapping[str, Any], query: Mapping[str, str]) -> None:
        if unknown := sorted(query.keys() - {*_NUMBERS, "format", "token"}):
            raise ValTimingError(f"unknown option {unknown[0]!r}; the options are format, token, {', '.join(_NUMBERS)}")
        if "rate" not in query:
            raise ValTimingError("the address must state the sampling rate, as in /?rate=16000")
        options = {name: _number(name, query[name]) for name in _NUMBERS if name in query}
        rate, peek = options.pop("rate"), options.pop("peek", math.inf)
        if not peek >= _OFTENEST:
            raise ValTimingError(f"peek must be {_OFTENEST} seconds or more, not {peek}")
        self._stream = detector.stream(rate, **{**defaults, **options})
        self._rate = int(rate)
        self._peek_every = self._until_peek = peek * rate
        self.audio = PcmBuffer(query.get("format", "s16le"))

    @property
    def due(self) -> bool:
        """Whether the audio that is waiting could give a message."""
        return len(self.audio) > self._stream.slack or len(self.audio) >= self._until_peek

    def hear(self) -> list[str]:
        """At most a second of the waiting audio, so that other clients get their turn."""
        samples = self.audio.take(math.ceil(min(self._rate, self._until_peek)))
        messages = [_message("utterance", decision) for decision in self._stream.feed(samples)]
        self._until_peek -= len(samples)
        if self._until_peek <= 0:
            self._until_peek = self._peek_every
            if so_far := self._stream.peek():
                messages.append(_message("peek", so_far))
        return messages

    def answer(self, text: str) -> list[str]:
        try:
            request = json.loads(text)
        except (ValueError, RecursionError):
            request = None
        if request != {"type": "end_turn"}:
            raise ValTimingError('audio goes in binary messages, and the only text message is {"type": "end_turn"}')
        messages = []
        while len(self.audio):
            messages += self.hear()
        messages += [_message("utterance", decision) for decision in self._stream.end_utterance()]
        return [*messages, _message("turn", self._stream.end_turn())]


def _message(kind: str, decision: Decision | None) -> str:
    return json.dumps({"type": kind, **(asdict(decision) if decision else _NO_SPEECH)})


def _number(name: str, text: str) -> Any:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise ValTimingError(f"{name} must be a number, not {text!r}") from None
