"""Finding each voice's utterances, in a file or in audio that is still arriving."""

from collections.abc import Iterable, Iterator

import numpy as np

from valtiming.audio.channels import Channel, CrossTalk, Routing, route
from valtiming.audio.decoding import AudioPath, read_blocks
from valtiming.audio.samples import SAMPLE_RATE, Samples, in_blocks
from valtiming.audio.segments import Segment
from valtiming.audio.vad import DEFAULT_SILENCE, FRAME, Segmenter, Span, Vad


class Cutter:
    """Finds each voice's utterances in audio that arrives in chunks of any size."""

    _rest: Samples  # less than a frame, waiting for more

    def __init__(self, routing: Routing, silence: float = DEFAULT_SILENCE) -> None:
        self._routing, self._silence = routing, silence
        self._position = 0
        self._restart()

    def feed(self, block: Samples) -> list[tuple[int, Span]]:
        """The utterances that ended in this block, each with the index of its voice."""
        return self._listen(self._whole_frames(block))

    def flush(self) -> list[tuple[int, Span]]:
        """End the utterances in progress. Audio fed later is heard afresh, on the same clock."""
        rest = self._rest.shape[1]
        ended = self._listen(np.pad(self._rest, ((0, 0), (0, FRAME - rest)), "edge")) if rest else []
        ended += [(voice, span) for voice, segmenter in enumerate(self.segmenters) for span in segmenter.close()]
        self._restart()
        return [(voice, (start, min(end, self._position))) for voice, (start, end) in ended]

    def cut(self, blocks: Iterable[Samples]) -> Iterator[tuple[int, Span]]:
        for block in blocks:
            for part in in_blocks(block):
                yield from self.feed(part)
        yield from self.flush()

    def _restart(self) -> None:
        self.segmenters = [Segmenter(self._silence, self._position) for _ in self._routing.channels]
        self._vads = [Vad() for _ in self._routing.channels]
        self._cross_talk = CrossTalk(self._routing)
        self._rest = np.empty((self._routing.weights.shape[1], 0), np.float32)

    def _whole_frames(self, block: Samples) -> Samples:
        self._position += block.shape[1]
        if self._rest.size:
            block = np.concatenate([self._rest, block], axis=1)
        whole = block.shape[1] // FRAME * FRAME
        self._rest = block[:, whole:].copy()
        return block[:, :whole]

    def _listen(self, block: Samples) -> list[tuple[int, Span]]:
        if not block.size:
            return []
        frames = self._routing.voices(block).reshape(len(self._vads), -1, FRAME)
        speech = [vad(own) for vad, own in zip(self._vads, frames, strict=True)]
        if self._routing.leakage is not None:
            speech = list(speech * ~self._cross_talk(block))
        return [(voice, span) for voice, heard in enumerate(speech) for span in self.segmenters[voice].feed(heard)]


def find_utterances(path: AudioPath, channel: Channel = "auto", silence: float = DEFAULT_SILENCE) -> list[Segment]:
    """A recording's utterances, ordered by their ends. The channel is `None` where several were mixed into one."""
    routing = route(read_blocks(path), channel)
    mixed = np.count_nonzero(routing.weights[0]) > 1
    spans = sorted(Cutter(routing, silence).cut(read_blocks(path)), key=lambda found: (found[1][1], found[0]))
    return [
        Segment(None if mixed else routing.channels[voice], start / SAMPLE_RATE, end / SAMPLE_RATE)
        for voice, (start, end) in spans
    ]
