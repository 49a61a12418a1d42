"""Running a detector over a corpus's rows."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np
from tqdm import tqdm

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.inference.detector import Detector
from valtiming.train.data.cache import Cache
from valtiming.train.data.clips import read_clips
from valtiming.train.evaluation.events import Track, detect_tracks
from valtiming.train.evaluation.predictions import INPUTS, Predictions

_BATCH = 64  # clips in memory at once

logger = logging.getLogger(__name__)


@dataclass
class Selection:
    rows: list[Row]
    others: list[Row]  # the rest of the corpus
    notes: list[str] = field(default_factory=list)


def predict(
    detector: Detector, rows: Sequence[Row], threshold: float | None = None, cache: Cache | None = None
) -> Predictions:
    """From whichever of its voice and its words a row has, and the model takes. A row with neither is left out."""
    spoken = [index for index, row in enumerate(rows) if row.audio and detector.hears_voice]
    clips = ((spoken[at], samples) for at, samples in read_clips([rows[index] for index in spoken], cache))
    inputs = chain(clips, ((index, None) for index in sorted(set(range(len(rows))) - set(spoken))))
    answers = np.full((len(rows), 3), np.nan)
    refusals: dict[int, str] = {}

    def answer(index: int, samples: Samples | None) -> None:
        text = rows[index].text if detector.reads_words else None
        for voice in (samples, None) if text and samples is not None else (samples,):  # a silent clip has its words
            try:
                reading = detector.analyze(voice, SAMPLE_RATE, text)
            except ValTimingError as error:
                refusals[index] = f"{rows[index].source}: {error}"
            else:
                answers[index] = reading.probability, reading.voice_probability, reading.words_probability
                return

    # A compact model or a text branch takes one core for a row, where a full model takes them all.
    one_core = detector.backend == "onnx" and (detector.hearing.block_samples or not detector.hears_voice)
    pending = iter(tqdm(inputs, "Utterances", len(rows), disable=None, leave=False))
    with ThreadPoolExecutor(os.cpu_count() if one_core else 1) as pool:
        while batch := list(islice(pending, _BATCH)):
            list(pool.map(answer, *zip(*batch, strict=True)))
    if left := [reason for index, reason in sorted(refusals.items()) if np.isnan(answers[index, 0])]:
        if len(left) == len(rows):
            raise ValTimingError(f"{detector.name} can score no row. {left[0]}")
        logger.warning("The model cannot score %d of %d rows, which are left out. %s", len(left), len(rows), left[0])
    alone = dict(zip(INPUTS, answers.T[1:], strict=True)) if detector.reads_words and detector.hears_voice else {}
    whole = Predictions(detector.name, rows, answers[:, 0], detector.threshold if threshold is None else threshold)
    return replace(whole, alone=alone).take(np.flatnonzero(~np.isnan(answers[:, 0])))


def answer_tracks(detector: Detector, selection: Selection, threshold: float | None = None) -> list[Track]:
    """The selection's whole recordings, with each decision's probability made 0 or 1."""
    cut = detector.threshold if threshold is None else threshold
    return [
        replace(track, decisions=[replace(one, probability=float(one.probability >= cut)) for one in track.decisions])
        for track in (detect_tracks(detector, selection.rows, selection.others) if detector.hears_voice else ())
    ]
