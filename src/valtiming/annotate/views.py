"""What the page is told: the progress, one row or none, and its audio."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from valtiming.annotate.listening import excerpt, lead_seconds
from valtiming.annotate.sheet import Refusal, Sheet
from valtiming.audio.wav import wav_bytes
from valtiming.data_builders.values import SKIP
from valtiming.errors import ValTimingError

NEARBY = 15  # rows in the page's strip


def following(answers: Sequence[str | None], after: int, wanted: str | None = None) -> int | None:
    """The next row whose answer is `wanted`, going on from the top once the end is reached."""
    rows = [index for index, answer in enumerate(answers) if answer == wanted]
    return next((index for index in rows if index > after), rows[0] if rows else None)


@dataclass
class Views:
    sheet: Sheet
    context: float = 4.0
    show_drafts: bool = False
    commands: Callable[[], list[str]] = list  # for the last screen

    def audio(self, index: int) -> bytes:
        utterance = self.sheet.utterances[index]
        try:
            return wav_bytes(excerpt(utterance, self.context))
        except (ValTimingError, OSError) as error:
            raise Refusal("audio", f"{utterance.source}: {error}") from error

    def unanswered(self, after: int = -1) -> dict[str, Any]:
        return self.row(following(self.sheet.answers, after))

    def skipped(self, after: int) -> dict[str, Any]:
        index = following(self.sheet.answers, after, SKIP)
        return self.unanswered(after) if index is None else self.row(index)

    def earlier(self, steps: int) -> dict[str, Any]:
        """The annotator's latest answer, or the one that came `steps` before it."""
        history = self.sheet.history
        return self.row(history[min(steps, len(history) - 1)]) if history else self.unanswered()

    def answered(self, index: int, answer: str | None, version: int) -> dict[str, Any]:
        """Save, and move on: from a skipped row to the next such row below it, and otherwise to an unanswered one."""
        revisit = self.sheet.answers[index] == SKIP
        self.sheet.answer(index, answer, version)
        if answer is None:
            return self.row(index)
        return self.skipped(index) if revisit and SKIP in self.sheet.answers[index + 1 :] else self.unanswered(index)

    def row(self, index: int | None) -> dict[str, Any]:
        sheet, total = self.sheet, len(self.sheet.rows)
        first = max(0, min((total if index is None else index) - NEARBY // 2, total - NEARBY))
        return {
            "table": sheet.path.name,
            "annotator": sheet.annotator,
            "total": total,
            "counts": sheet.counts,
            "own": len(sheet.history),
            "show_drafts": self.show_drafts,
            "nearby": list(enumerate(sheet.answers[first : first + NEARBY], first)),
            "item": None if index is None else self._item(index),
            "commands": self.commands() if index is None else [],
        }

    def _item(self, index: int) -> dict[str, Any]:
        utterance = self.sheet.utterances[index]
        return {
            "index": index,
            "version": self.sheet.versions[index],  # read before the answer, so that a race can only make it stale
            "answer": self.sheet.answers[index],
            "other": self.sheet.other_annotator(index),
            "file": Path(utterance.recording).name,
            "start": utterance.start or 0.0,
            "seconds": utterance.seconds,
            "lead": lead_seconds(utterance, self.context),
            "channel": utterance.channel,
            "speaker": utterance.speaker,
            "text": utterance.text,
            "has_draft": bool(self.sheet.hidden(index)),
        }
