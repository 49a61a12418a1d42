"""Finding the clips that no model can hear, without decoding all of those that plainly hold sound."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import av
import numpy as np
from tqdm import tqdm

from valtiming.audio.containers import reading
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.audio.segments import Segment, read_segments
from valtiming.data_builders.checking.checks import by_file
from valtiming.data_builders.schema import Corpus, Row
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import WINDOW_SAMPLES, is_silent
from valtiming.interrupts import interrupt_held

_MARGIN = 2  # for what resampling takes away
_FRAMES = 80  # a seek may land a second early


def check_sound(corpus: Corpus) -> None:
    """Take out the audio that training will skip, and name it. A row with text keeps its words."""
    for path, rows in tqdm(by_file(corpus.rows).items(), "Listening", disable=None, leave=False, delay=1):
        rows = [row for row in rows if row.seconds]  # the others have their problems already
        sounding: set[int] = set()
        with suppress(ValTimingError), interrupt_held():  # decoding in full names the fault
            sounding.update(_plainly_sounding(path, rows))
        if not (rows := [row for index, row in enumerate(rows) if index not in sounding]):
            continue
        try:
            for index, samples in read_segments(path, [Segment(row.channel, row.start, row.end) for row in rows]):
                if len(samples) < WINDOW_SAMPLES or is_silent(samples):
                    row, fault = rows[index], "under 25 ms" if len(samples) < WINDOW_SAMPLES else "silent"
                    corpus.skipped.append(f"{row.source}: the clip is {fault}, so training will skip it")
                    row.audio, row.seconds = None, 0.0
        except ValTimingError as error:
            corpus.problems.append(f"{rows[0].source}: {error}")
    corpus.rows = [row for row in corpus.rows if row.audio or row.text]


def _plainly_sounding(path: str, rows: Sequence[Row]) -> Iterator[int]:
    """The indices of the rows that have sound in a frame near their middle."""
    with reading(path) as recording, recording.open() as container:
        track, planar = recording.tracks(container)[0], av.AudioResampler("fltp")
        origin = float((track.start_time or 0) * track.time_base)
        for index, row in enumerate(rows):
            if row.seconds < 2 * WINDOW_SAMPLES / SAMPLE_RATE or (row.channel or 0) >= track.channels:
                continue
            start = origin + (row.start or 0)
            container.seek(int((start + row.seconds / 2) / track.time_base), stream=track)
            for frame in islice(container.decode(track), _FRAMES):
                if frame.time is None or frame.time + frame.samples / frame.rate > start + row.seconds:
                    break
                if frame.time >= start:
                    samples = planar.resample(frame)[0].to_ndarray()
                    heard = samples.mean(0) if row.channel is None else samples[row.channel]
                    if not is_silent(np.asarray(heard) / _MARGIN):
                        yield index
                        break
