"""One pass over the recordings for `--model`: the model hears the pool, and the page's audio is cut beforehand."""

import logging
import threading
from collections.abc import Sequence
from typing import IO

import numpy as np
from tqdm import tqdm

from valtiming.annotate.listening import excerpt, lead_seconds
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.audio.wav import wav_bytes
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.inference.detector import Detector

logger = logging.getLogger(__name__)


class Survey:
    """An informative order leaps between recordings, and decoding a long one for each row would stall the page."""

    def __init__(self, detector: Detector, utterances: Sequence[Row], context: float, scratch: IO[bytes]) -> None:
        self._detector, self._utterances, self._context, self._scratch = detector, utterances, context, scratch
        self._places: dict[int, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def embed(self, pool: list[int], others: list[int]) -> dict[int, np.ndarray]:
        """The embeddings of the pool's rows, less any that cannot be heard. The audio of `others` is kept too."""
        readings, wanted, faults = {}, set(pool), []
        rows = sorted([*pool, *others], key=lambda index: self._utterances[index].audio)
        for index in tqdm(rows, "listening", leave=False, delay=2, disable=None):
            utterance = self._utterances[index]
            try:
                samples = excerpt(utterance, self._context)
                self._places[index] = self._scratch.tell(), self._scratch.write(wav_bytes(samples))
                if index in wanted:
                    lead = round(lead_seconds(utterance, self._context) * SAMPLE_RATE)
                    readings[index] = self._detector.analyze(samples[lead:], SAMPLE_RATE)
            except ValTimingError as error:
                faults.append(f"{utterance.source}: {error}")
            if index in readings and readings[index].embedding is None:
                raise ValTimingError(
                    f"{self._detector.name}: its ONNX file gives no embedding; `valtiming export` renews it"
                )
        if faults:
            logger.warning("rows that the model could not hear, which come last: %d (first %s)", len(faults), faults[0])
        return {index: reading.embedding for index, reading in readings.items() if reading.embedding is not None}

    def kept(self, index: int) -> bytes | None:
        """The row's excerpt as a WAV file, if it was cut."""
        if index not in self._places:
            return None
        start, size = self._places[index]
        with self._lock:
            self._scratch.seek(start)
            return self._scratch.read(size)
