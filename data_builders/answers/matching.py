"""Finding the same utterance in two tables, whose times may come from two transcripts or two cuts."""

import os
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate

from valtiming.data_builders.schema import Row
from valtiming.formats.values import fold

MOSTLY = 0.7  # of the time that either row covers
END_SLACK = 0.5  # seconds between where a transcriber and the VAD put one end
START_SLACK = 0.01  # a row cut short at a reply keeps its start


def match_rows(rows: Sequence[Row], known: Sequence[Row]) -> dict[int, int]:
    """Map an index in `rows` to the index in `known` of the same utterance. No row is used twice.

    A label is about an utterance's end, so of several pieces of one utterance, the last stands for it.
    """
    candidates = []
    for index, other in overlaps(rows, known):
        a, b = rows[index], known[other]
        (a_start, a_end), (b_start, b_end) = _span(a), _span(b)
        shared = min(a_end, b_end) - max(a_start, b_start)
        share = shared / (max(a_end, b_end) - min(a_start, b_start))
        same_end = abs(a_end - b_end) <= END_SLACK and 2 * shared >= min(a_end - a_start, b_end - b_start)
        two_voices = bool(a.speaker and b.speaker and fold(a.speaker) != fold(b.speaker))
        if share >= MOSTLY or (not two_voices and (same_end or abs(a_start - b_start) <= START_SLACK)):
            candidates.append((not same_end, -share, a.channel != b.channel, two_voices, index, other))
    matches: dict[int, int] = {}
    taken = set()
    for *_, index, other in sorted(candidates):
        if index not in matches and other not in taken:
            matches[index] = other
            taken.add(other)
    return matches


def overlaps(rows: Sequence[Row], known: Sequence[Row]) -> Iterator[tuple[int, int]]:
    """The pairs of indices whose rows share some audio. A row with no channel shares it with every channel."""
    real = cache(os.path.realpath)
    tracks: dict[str, list[int]] = defaultdict(list)
    for other in sorted(range(len(known)), key=lambda other: _span(known[other])):
        tracks[real(known[other].recording)].append(other)
    reached = {audio: list(accumulate((_span(known[i])[1] for i in track), max)) for audio, track in tracks.items()}
    for index, row in enumerate(rows):
        audio, (start, end) = real(row.recording), _span(row)
        track = tracks.get(audio, [])
        first, last = (
            bisect_right(reached.get(audio, []), start),
            bisect_left(track, end, key=lambda i: _span(known[i])[0]),
        )
        for other in track[first:last]:
            channels = (row.channel, known[other].channel)
            if _span(known[other])[1] > start and (None in channels or channels[0] == channels[1]):
                yield index, other


def _span(row: Row) -> tuple[float, float]:
    """A whole clip gets a span before any real time, so that it meets only other whole clips."""
    return (-2.0, -1.0) if row.start is None or row.end is None else (row.start, row.end)
