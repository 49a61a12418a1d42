"""Running detectors over a corpus's rows, and gathering all that is said of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.inference.detector import Detector
from valtiming.train.data.clips import read_clips
from valtiming.train.evaluation.events import detect_tracks, event_scores
from valtiming.train.evaluation.predictions import Predictions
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
    detectors: Sequence[Detector], selection: Selection, threshold: float | None = None
) -> tuple[Summary, list[Predictions]]:
    """The first detector's summary, with the second, if there is one, as its comparison."""
    from valtiming.train.evaluation.prosody import prosody_baseline  # librosa is slow to import

    systems = [predict(detector, selection.rows, threshold) for detector in detectors]
    summary = summarise(systems[0], selection.others, prosody_baseline(selection.rows, selection.others))
    parts = [summary]
    if len(systems) > 1:
        summary["comparison"] = compare(*systems)
        parts.append(summary["comparison"])
    for part, detector, system in zip(parts, detectors, systems, strict=True):
        tracks = detect_tracks(detector, selection.rows, selection.others)
        part["events"] = event_scores(tracks, float(system.threshold)) if tracks else None
        part["label_meaning"] = detector.label_meaning
    summary["notes"] = [*selection.notes, *(detector.label_meaning for detector in detectors if detector.is_starter)]
    if not summary["events"]:
        summary["notes"].append(
            "No whole recording is held out, so these are scores on cut utterances. "
            "In use, a detector decides at every pause, and has more chances to validate falsely."
        )
    return summary, systems
