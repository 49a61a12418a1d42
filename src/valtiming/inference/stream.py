"""Decisions on one speaker's live audio: for each utterance, and for each turn."""

from collections import deque

import numpy as np
from numpy.typing import ArrayLike

from valtiming.audio.channels import route
from valtiming.audio.samples import Samples, as_channels
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import Hearing
from valtiming.inference.backends import Backend
from valtiming.inference.decision import Decision
from valtiming.inference.scorer import Utterance, UtteranceScorer
from valtiming.inference.turn import LivePolicy, Turn

_HELD = 10  # the most seconds that a barge-in reaches back


class Stream:
    """Made by `Detector.stream`. Use each stream from one thread at a time. Times count the audio given to `feed`.

    Sound during an agent's speech may be its echo. So it is held back, and dropped unless the user is said to speak.
    Each method that returns a list gives the decisions on the utterances that it ended.
    """

    def __init__(
        self, backend: Backend, hearing: Hearing, sampling_rate: int, threshold: float, min_gap: float, silence: float
    ) -> None:
        self._policy = LivePolicy(threshold, min_gap)
        self._scorer = UtteranceScorer(backend, hearing, route([np.empty((1, 0), np.float32)]), sampling_rate, silence)
        self.turn = Turn(backend, threshold, min_gap)
        self._rate = int(sampling_rate)
        self._held: deque[Samples] = deque()
        self._fed = self._held_from = self._dropped = 0  # in samples
        self._agent_speaks: bool | None = None  # None until the caller has said
        self._user_speaks = False

    @property
    def time(self) -> float:
        """The seconds of audio so far."""
        return self._fed / self._rate

    @property
    def slack(self) -> int:
        """No utterance can end within this many more samples, so a caller may as well feed them all at once."""
        return self._rate if self._holding else self._scorer.slack

    def feed(self, chunk: ArrayLike) -> list[Decision]:
        """Hear a chunk of any length."""
        samples = as_channels(chunk, 1)
        if not self._held:
            self._held_from = self._fed
        self._fed += samples.shape[1]
        if not self._holding:
            return self._decide(self._scorer.feed(samples))
        self._held.append(samples.copy())
        return self._drop_held(until=self._fed - _HELD * self._rate)

    def peek(self) -> Decision | None:
        """The decision that the utterance in progress would get if it ended now. It changes no later decision."""
        utterance = None if self._holding else self._scorer.peek()
        return self._policy.answer(self._in_time(utterance).decision()) if utterance else None

    def end_utterance(self) -> list[Decision]:
        """`flush` during speech. In a pause it does nothing, so later decisions stay those of an unbroken recording."""
        return self._decide(self._scorer.end_utterance())

    def flush(self) -> list[Decision]:
        """End the utterance in progress, and decide on it. The stream can be fed again afterwards."""
        return self._decide(self._scorer.flush())

    def end_turn(self, text: str | None = None) -> Decision | None:
        """One decision on the turn, with any speech in progress. None if it has no speech and no readable words.

        `text` is the transcript of the speech since the last call. The reply counts as spoken at once, unless the
        stream has ever been told when the agent speaks. It then waits for `agent_started`.
        """
        self.user_stopped()
        if text is not None:
            self.turn.add_words(text, self.time)
        decision = self.turn.end()
        if self._agent_speaks is None:
            self.turn.spoken()
        return decision

    def cancel_turn(self) -> None:
        """Forget the turn, since no reply will answer it. That spends no gap."""
        self.user_stopped()
        self.turn.cancel()

    def agent_started(self) -> None:
        """The agent's voice begins. It answers the turn that has ended, if there is one."""
        self._agent_speaks = True
        self.turn.spoken()

    def agent_stopped(self) -> list[Decision]:
        self._agent_speaks = False
        return self._drop_held(until=self._fed)

    def user_started(self, ago: float = 1.0) -> list[Decision]:
        """The user began `ago` seconds back, and is heard from then until they stop, even over the agent's voice."""
        if not ago >= 0:
            raise ValTimingError(f"ago must be 0 seconds or more, not {ago}")
        self._user_speaks = True
        decisions = self._drop_held(until=self._fed - round(min(ago, _HELD) * self._rate))
        while self._held:
            decisions += self._decide(self._scorer.feed(self._held.popleft()))
        return decisions

    def user_stopped(self) -> list[Decision]:
        self._user_speaks = False
        return self.end_utterance()

    @property
    def _holding(self) -> bool:
        return bool(self._agent_speaks) and not self._user_speaks

    def _drop_held(self, until: int) -> list[Decision]:
        if not self._held or self._held_from >= until:
            return []
        decisions = self.end_utterance()  # no utterance may span the hole
        self._dropped += until - self._held_from
        while self._held_from < until:
            chunk = self._held.popleft()
            if (rest := chunk[:, until - self._held_from :]).size:
                self._held.appendleft(rest)
            self._held_from += chunk.shape[1] - rest.shape[1]
        return decisions

    def _in_time(self, utterance: Utterance) -> Utterance:
        """The scorer's times leave out the audio that it was never given."""
        late = self._dropped / self._rate
        return utterance._replace(start=utterance.start + late, end=utterance.end + late)

    def _decide(self, utterances: list[Utterance]) -> list[Decision]:
        decisions = []
        for utterance in map(self._in_time, utterances):
            self.turn.add(utterance)
            decisions.append(self._policy.decide(utterance.decision()))
        return decisions
