"""Running a detector over a corpus's rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from tqdm import tqdm

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.inference.detector import Detector
from valtiming.train.data.clips import read_clips
from valtiming.train.evaluation.events import Track, detect_tracks
from valtiming.train.evaluation.predictions import INPUTS, Predictions

logger = logging.getLogger(__name__)


@dataclass
class Selection:
    rows: list[Row]
    others: list[Row]  # the rest of the corpus
    notes: list[str] = field(default_factory=list)


def predict(detector: Detector, rows: Sequence[Row], threshold: float | None = None) -> Predictions:
    """From whichever of its voice and its words a row has, and the model takes."""
    spoken = [index for index, row in enumerate(rows) if row.audio and detector.hears_voice]
    typed = sorted(set(range(len(rows))) - set(spoken))
    if typed and not detector.reads_words:
        raise ValTimingError(f"{rows[typed[0]].source}: this row has no audio, and {detector.name} reads no words")
    clips = ((spoken[at], samples) for at, samples in read_clips(rows[index] for index in spoken))
    answers, unread = np.full((len(rows), 3), np.nan), []
    inputs = chain(clips, ((index, None) for index in typed))
    for index, samples in tqdm(inputs, "Utterances", len(rows), disable=None, leave=False):
        row = rows[index]
        try:
            reading = detector.analyze(samples, SAMPLE_RATE, row.text if detector.reads_words else None)
            answers[index] = reading.probability, reading.voice_probability, reading.words_probability
        except ValTimingError as error:
            if samples is not None:
                raise ValTimingError(f"{row.source}: {row.audio}: {error}") from error
            answers[index, 0] = 0
            unread.append(row.source)
    if len(unread) == len(rows):
        raise ValTimingError(f"{unread[0]}: {detector.name} needs words, and no row has a `text` that it can read")
    if unread:
        message = "%s can read no words in %d rows (first at %s), so they count as not validated."
        logger.warning(message, detector.name, len(unread), unread[0])
    alone = dict(zip(INPUTS, answers.T[1:], strict=True)) if detector.reads_words and detector.hears_voice else {}
    threshold = detector.threshold if threshold is None else threshold
    return Predictions(detector.name, rows, answers[:, 0], threshold, alone=alone)


def answer_tracks(detector: Detector, selection: Selection, threshold: float | None = None) -> list[Track]:
    """The selection's whole recordings, with each decision's probability made 0 or 1."""
    cut = detector.threshold if threshold is None else threshold
    return [
        replace(track, decisions=[replace(one, probability=float(one.probability >= cut)) for one in track.decisions])
        for track in (detect_tracks(detector, selection.rows, selection.others) if detector.hears_voice else ())
    ]
