"""Scoring whole recordings through `detect`, which decides at every pause and not only where a label stands."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from valtiming.data_builders.schema import Row, column
from valtiming.inference.decision import Decision
from valtiming.train.evaluation.calibration import Threshold, pick_threshold
from valtiming.train.evaluation.intervals import at_least_wilson
from valtiming.train.evaluation.metrics import Floats, count_scores
from valtiming.train.evaluation.predictions import bootstrap_over

if TYPE_CHECKING:
    from valtiming.inference.detector import Detector

TOLERANCE = 0.5  # seconds between a decision and the labelled utterance end


@dataclass(frozen=True)
class Track:
    """One channel of a recording, from its first labelled utterance to its last."""

    rows: Sequence[Row]
    decisions: Sequence[Decision]
    hits: Sequence[bool]  # for each decision, whether a validate label is its own
    missed: Sequence[float]  # the times of validate labels with no decision near them


def pick_event_threshold(
    detector: "Detector", rows: Iterable[Row], target_precision: float | None = None, *, others: Iterable[Row] = ()
) -> Threshold | None:
    """`pick_threshold` over every pause that `detect` finds. None if the recordings cannot settle it."""
    tracks = detect_tracks(detector, rows, others)
    hits = [hit for track in tracks for hit in track.hits]
    if all(hits) or not any(hits):
        return None
    probabilities = [decision.probability for track in tracks for decision in track.decisions]
    return pick_threshold(hits, probabilities, target_precision, missed=sum(len(track.missed) for track in tracks))


def detect_tracks(detector: "Detector", rows: Iterable[Row], others: Iterable[Row] = ()) -> list[Track]:
    """Run the detector over the rows' recordings; empty if the rows are clips.

    A channel that also holds rows of another split (`others`) is left out: the model may have trained on it.
    """
    shared = {(row.audio, row.channel) for row in others}
    by_track = defaultdict(list)
    for row in rows:
        if row.audio and row.start is not None and row.end is not None and (row.audio, row.channel) not in shared:
            by_track[row.audio, row.channel].append(row)
    if all(len(labelled) == 1 for labelled in by_track.values()):
        return []
    return [
        match(labelled, detector.detect(audio, channel="auto" if channel is None else channel))
        for (audio, channel), labelled in tqdm(by_track.items(), "Recordings", disable=None, leave=False)
    ]


def match(rows: Sequence[Row], decisions: Sequence[Decision]) -> Track:
    """Give each validate label at most one decision. The surest choose first, so it holds at any threshold."""
    start, end = _span(rows)
    inside = [decision for decision in decisions if start <= decision.end <= end + TOLERANCE]
    inside.sort(key=lambda decision: -decision.probability)
    unclaimed = np.array([row.end for row in rows if row.label])
    hits = []
    for decision in inside:
        distances = np.abs(unclaimed - decision.end).round(6)
        hits.append(bool((distances <= TOLERANCE).any()))
        if hits[-1]:
            unclaimed = np.delete(unclaimed, distances.argmin())
    return Track(rows, inside, hits, unclaimed.tolist())


def event_scores(tracks: Sequence[Track], threshold: float) -> dict[str, Any]:
    """A track that several seeds or folds ran over counts once, with the mean of their counts."""
    repeats = defaultdict(list)
    for track in tracks:
        repeats[track.rows[0].audio, track.rows[0].channel, _span(track.rows)].append(track)
    blocks = [np.mean([_by_minute(track, threshold) for track in own], axis=0) for own in repeats.values()]
    speakers = [own[0].rows[0] for own, minutes in zip(repeats.values(), blocks, strict=True) for _ in minutes]
    counts = np.concatenate(blocks)

    def scores(weights: Floats) -> dict[str, Floats]:
        tp, fp, fn, length = (weights @ counts).T
        found = count_scores(tp, fp, fn, np.zeros_like(tp))
        return {
            "precision": found["v_precision"],
            "recall": found["v_recall"],
            "f1": found["v_f1"],
            "false_per_minute": fp / length,
        }

    bootstrap = bootstrap_over(speakers, "minutes")
    values, intervals = bootstrap.estimate(scores)
    tp, fp, fn, length = counts.sum(axis=0).tolist()
    for name, mistakes in (("precision", fp), ("recall", fn)):
        intervals[name] = at_least_wilson(intervals[name], tp, tp + mistakes)
    return {
        **values,
        "intervals": intervals,
        "resampled": {"unit": bootstrap.unit, "count": bootstrap.count},
        "counts": {"tp": round(tp), "fp": round(fp), "fn": round(fn)},
        "recordings": len({track.rows[0].audio for track in tracks}),
        "minutes": length,
        "tolerance": TOLERANCE,
    }


def _by_minute(track: Track, threshold: float) -> Floats:
    """Cut a track into blocks of about a minute: (blocks, [right, false, missed validations, minutes])."""
    start, end = _span(track.rows)
    blocks = max(round((end - start) / 60), 1)
    answers = [(d.end, hit, d.probability >= threshold) for d, hit in zip(track.decisions, track.hits, strict=True)]
    outcomes = (
        [time for time, hit, said in answers if hit and said],
        [time for time, hit, said in answers if said and not hit],
        [time for time, hit, said in answers if hit and not said] + list(track.missed),
    )
    counts = [np.histogram(np.clip(times, start, end), blocks, (start, end))[0] for times in outcomes]
    return np.column_stack([*counts, np.full(blocks, (end - start) / 60 / blocks)])


def _span(rows: Sequence[Row]) -> tuple[float, float]:
    return min(column(rows, "start")), max(column(rows, "end"))
