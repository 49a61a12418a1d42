"""The HTML report: one file, with no script and nothing to fetch."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path, PurePath
from typing import Any

import jinja2
import numpy as np

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.audio.wav import wav_bytes
from valtiming.data_builders.schema import Row
from valtiming.train.data.clips import read_clips
from valtiming.train.evaluation import metrics
from valtiming.train.evaluation.predictions import Predictions
from valtiming.train.evaluation.report import plots, wording
from valtiming.train.evaluation.summary import Summary, System

WORST_OF_EACH_KIND = 10
SPEAKERS_SHOWN = 200
CLIP_SECONDS = 10


def as_html(summary: Summary, compared: Sequence[System], *, with_audio: bool = False) -> str:
    """The plots and the worst errors are of each system's first seed. Voices are put in only if asked for."""
    systems = [system.seeds[0] for system in compared]
    first = systems[0]
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["percent"] = wording.percent
    return pages.get_template("report.html.jinja").render(
        summary=summary,
        headline=wording.headline(summary),
        findings=list(wording.findings(summary)),
        tables=wording.score_tables(summary),
        titles=metrics.TITLES,
        legend=list(zip(wording.system_names(summary), cycle(plots.COLOURS))),
        precision_recall=plots.precision_recall(systems),
        reliability=plots.reliability(systems),
        speakers=summary["by_speaker"][:SPEAKERS_SHOWN],
        errors={
            "False validations": _worst(first, False, with_audio),
            "Missed validations": _worst(first, True, with_audio),
        },
    )


def _worst(predictions: Predictions, label: bool, with_audio: bool) -> list[dict[str, Any]]:
    """The rows with this label that the model got wrong, surest first."""
    wrong = np.flatnonzero((predictions.labels == label) & (predictions.validate != label))
    worst = wrong[np.argsort(-np.abs(predictions.probabilities[wrong] - label), kind="stable")][:WORST_OF_EACH_KIND]
    rows = [predictions.rows[index] for index in worst]
    spoken = [index for index, row in enumerate(rows) if row.audio and with_audio]
    clips = {spoken[at]: _playable(samples) for at, samples in read_clips(rows[index] for index in spoken)}
    return [
        {"place": _place(row), "speaker": row.speaker, "probability": probability, "clip": clips.get(index)}
        for index, (row, probability) in enumerate(zip(rows, predictions.probabilities[worst], strict=True))
    ]


def _place(row: Row) -> str:
    """Only a path's end is shown, since a report gets passed around."""
    name = PurePath(*PurePath(row.audio or row.source).parts[-2:]).as_posix()
    return name if None in (row.start, row.end) else f"{name}, {row.start:.2f}-{row.end:.2f} s"


def _playable(samples: Samples) -> str:
    return "data:audio/wav;base64," + b64encode(wav_bytes(samples[-CLIP_SECONDS * SAMPLE_RATE :])).decode()
