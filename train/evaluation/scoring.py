"""Running detectors over a corpus's rows, and gathering all that is said of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.inference.detector import Detector
from valtiming.train.data.clips import read_clips
from valtiming.train.evaluation.events import Track, detect_tracks, event_scores
from valtiming.train.evaluation.predictions import Predictions, pooled
from valtiming.train.evaluation.summary import Summary, compare, summarise


@dataclass
class Selection:
    rows: list[Row]
    others: list[Row]  # the rest of the corpus
    notes: list[str] = field(default_factory=list)


def predict(detector: Detector, rows: Sequence[Row], threshold: float | None = None) -> Predictions:
    probabilities = np.empty(len(rows))
    for index, samples in tqdm(read_clips(rows), "Utterances", len(rows), disable=None, leave=False):
        try:
            probabilities[index] = detector.score(samples, SAMPLE_RATE)
        except ValTimingError as error:
            raise ValTimingError(f"{rows[index].source}: {rows[index].audio}: {error}") from error
    return Predictions(detector.name, rows, probabilities, detector.threshold if threshold is None else threshold)


def evaluate_detectors(
    folds: Sequence[tuple[Callable[[], Sequence[Detector]], Selection]], threshold: float | None = None
) -> tuple[Summary, list[Predictions]]:
    """The first detector's summary, with the second, if there is one, as its comparison.

    Each fold is a function that loads its detectors, and the rows for them to score. Several folds are pooled.
    """
    from valtiming.train.evaluation.prosody import prosody_baseline  # librosa is slow to import

    scored = [[_score(detector, selection, threshold) for detector in load()] for load, selection in folds]
    by_system = list(zip(*scored, strict=True))
    systems = [pooled(_name(own), [one.predictions for one in own]) for own in by_system]
    training = folds[0][1].others if len(folds) == 1 else []  # one fold's training rows are another's test rows
    summary = summarise(systems[0], training, prosody_baseline(systems[0].rows, training))
    parts = [summary]
    if len(systems) > 1:
        summary["comparison"] = compare(*systems)
        parts.append(summary["comparison"])
    for part, own in zip(parts, by_system, strict=True):
        tracks = [track for one in own for track in one.tracks]
        part["events"] = event_scores(tracks, 0.5) if tracks else None
        part["label_meaning"] = own[0].label_meaning
    notes = dict.fromkeys(note for _, selection in folds for note in selection.notes)
    summary["notes"] = [*notes, *(one.label_meaning for one in scored[0] if one.is_starter)]
    if not summary["events"]:
        summary["notes"].append(
            "No whole recording is held out, so these are scores on cut utterances. "
            "In use, a detector decides at every pause, and has more chances to validate falsely."
        )
    return summary, systems


class _Scored(NamedTuple):
    predictions: Predictions
    tracks: list[Track]  # with probabilities of 0 or 1, so that folds with thresholds of their own can be pooled
    label_meaning: str
    is_starter: bool


def _score(detector: Detector, selection: Selection, threshold: float | None) -> _Scored:
    predictions = predict(detector, selection.rows, threshold)

    def answered(track: Track) -> Track:
        decisions = [replace(d, probability=float(d.probability >= predictions.threshold)) for d in track.decisions]
        return replace(track, decisions=decisions)

    tracks = list(map(answered, detect_tracks(detector, selection.rows, selection.others)))
    return _Scored(predictions, tracks, detector.label_meaning, detector.is_starter)


def _name(folds: Sequence[_Scored]) -> str:
    names = list(dict.fromkeys(one.predictions.name for one in folds))
    return names[0] + f" and {len(names) - 1} more" * (len(names) > 1)
