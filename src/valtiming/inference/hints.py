"""What an agent's LLM is told when a turn calls for validation."""

import logging
import math
from collections.abc import Callable

from valtiming.errors import ValTimingError
from valtiming.inference.decision import Decision

TOO_LATE = (
    "valtiming: the speech-to-speech model began its reply before the turn was decided, so it got no hint; "
    "let it wait for 0.5 s of silence, or leave turn detection to the framework"
)

Wording = Callable[[Decision, str | None], str | None]

logger = logging.getLogger(__name__)

_HINTS = {
    "en": (
        "From the user's voice, this may be a moment to acknowledge how they feel, briefly, before going on.",
        " They may feel {}.",
    ),
    "ja": (
        "ユーザーの声の様子から、話を進める前に、気持ちをひとこと受け止めるとよいかもしれません。",
        "ユーザーは{}を感じている可能性があります。",
    ),
}
_NAMES = {
    "ja": {"anger": "怒り", "disgust": "嫌悪", "fear": "不安", "joy": "喜び", "sadness": "悲しみ", "surprise": "驚き"},
}


class Hints:
    """Words the hint for a decision.

    Args:
        language: "en" or "ja", for the built-in wording.
        wording: In place of that, a text, or a function of the decision and the emotion that returns a text or None.
            The emotion is None unless `sure` lets it be named.
        sure: Name the emotion if its probability reaches this. By default none is named, since on unfamiliar speech
            the name is more often wrong than right.
    """

    def __init__(
        self, language: str | None = None, wording: str | Wording | None = None, sure: float | None = None
    ) -> None:
        if language is not None and language not in _HINTS:
            raise ValTimingError(
                f"the hint's language must be {' or '.join(_HINTS)}, not {language!r}; or give wording"
            )
        if language is not None and wording is not None:
            raise ValTimingError("give the hint's language or its wording, not both")
        if sure is not None and not 0 <= sure <= 1:
            raise ValTimingError(f"sure must be from 0 to 1, not {sure}")
        self._language, self._wording, self._sure = language or "en", wording, math.inf if sure is None else sure

    def __call__(self, decision: Decision | None) -> str | None:
        if decision is None or not decision.validate:
            return None
        emotion = decision.emotion
        if emotion is None or emotion == "neutral" or (decision.emotions or {}).get(emotion, 0.0) < self._sure:
            emotion = None
        if isinstance(self._wording, str):
            return self._wording
        if self._wording is not None:
            try:
                return self._wording(decision, emotion)
            except Exception:  # the user must still get a reply
                logger.exception("valtiming: the hint's wording failed, so this turn goes without one")
                return None
        hint, naming = _HINTS[self._language]
        return hint + naming.format(_NAMES.get(self._language, {}).get(emotion, emotion)) if emotion else hint
