"""What is wrong with a corpus. Each check adds to its problems or notes, in time proportional to its rows."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from valtiming.audio.decoding import AudioInfo, probe
from valtiming.data_builders.drafting.replies import LAST_MOMENT, MIN_HEARD
from valtiming.data_builders.schema import LABELS, SPLITS, Corpus, Row, SplitBy, Splits
from valtiming.errors import ValTimingError
from valtiming.formats.values import fold

END_SLACK = 0.1  # seconds: annotation tools and decoders disagree a little on where a compressed recording ends


def check_audio(corpus: Corpus) -> None:
    """Read each file's header once, check the rows' times and channels against it, and fill in `seconds`."""
    for path, rows in by_file(corpus.rows).items():
        try:
            if not os.path.isfile(path):
                raise ValTimingError(f"missing audio: {path}")
            info = probe(path)
        except ValTimingError as error:
            others = f" (and in {len(rows) - 1:,} more rows)" if len(rows) > 1 else ""
            corpus.problems.append(f"{rows[0].source}: {error}{others}")
            continue
        for row in rows:
            corpus.problems += (f"{row.source}: {problem}" for problem in _fit(row, info))


def by_file(rows: Sequence[Row]) -> dict[str, list[Row]]:
    files = defaultdict(list)
    for row in rows:
        if row.audio:
            files[row.audio].append(row)
    return files


def _fit(row: Row, info: AudioInfo) -> list[str]:
    problems = []
    if row.channel is not None and row.channel >= info.channels:
        problems.append(f"no channel {row.channel} in {row.audio}, which has {info.channels}, counted from 0")
    elif row.start is None or row.end is None:
        row.seconds = info.seconds
    elif row.start >= info.seconds or row.end > info.seconds + END_SLACK:
        problems.append(f"{row.start:g} to {row.end:g} s lies outside {row.audio}, which lasts {info.seconds:.2f} s")
    else:
        row.seconds = min(row.end, info.seconds) - row.start
    return problems


def check_duplicates(corpus: Corpus) -> None:
    """People type the same words twice, so a typed row is a duplicate only if its table is given twice."""
    seen: dict[tuple, Row] = {}
    for row in corpus.rows:
        first = seen.setdefault((row.audio or row.source, row.channel, row.start, row.end), row)
        if first is not row:
            clash = ", with another label" if first.label != row.label else ""
            corpus.problems.append(f"{row.source}: a duplicate of {first.source}{clash}")


def cut_replies(corpus: Corpus) -> None:
    """End an utterance where another speaker takes over on the same channel: the reply would give the label away."""
    tracks: dict[tuple, list[tuple[float, float, Row]]] = defaultdict(list)
    for row in corpus.rows:
        if row.start is not None and row.end is not None and row.speaker:
            tracks[row.audio, row.channel].append((row.start, row.end, row))
    for track in tracks.values():
        track.sort(key=lambda entry: entry[:2])
        turns = track[:1]
        for entry in track[1:]:
            start, end, _ = turns[-1]
            # At the last moment a short reply cuts as a long one does. Earlier, a short one is a backchannel.
            if entry[1] > end or entry[0] >= max(end - LAST_MOMENT, start + MIN_HEARD):
                turns.append(entry)
        for (start, end, row), (reply_start, _, reply) in pairwise(turns):
            if start < reply_start < end and fold(row.speaker) != fold(reply.speaker):
                row.end, row.seconds = reply_start, reply_start - start
                corpus.note("utterances cut short where the reply starts on the same channel", row.source)


def find_leaks(rows: Sequence[Row], split_by: SplitBy) -> list[str]:
    """Name whoever is in two of the splits that the user gave."""
    places: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
    for row in rows:
        for kind in _kept_whole(row, split_by):
            if row.split and (name := getattr(row, kind)):
                places[kind, name if kind == "audio" else fold(name)].setdefault(row.split, row)
    leaks: list[str] = []
    for (kind, _), splits in places.items():
        (first_split, first), *others = splits.items()
        leaks += (
            f"{row.source}: the {kind} {getattr(row, kind)!r} is in two splits: {split} here, "
            f"and {first_split} at {first.source}"
            for split, row in others
        )
    return leaks


def _kept_whole(row: Row, split_by: SplitBy) -> tuple[str, ...]:
    return {
        "group": ("speaker", "pair") if row.audio and row.speaker else ("speaker", "pair", "dialogue"),
        "speaker": ("speaker",),
        "recording": ("audio",) if row.audio else ("dialogue",),
        "dialogue": ("dialogue",) if row.dialogue else ("audio",),
        "utterance": (),
    }[split_by]


def unusable(splits: Splits, labelled: bool) -> list[str]:
    """Why no stage can train on these splits. `train` refuses them, and `data check` says so beforehand."""
    problems = []
    for split in SPLITS[:2]:
        counts = Counter(row.label for row in splits.get(split, []))
        if not counts:
            problems.append(f"the {split} split is empty; it needs more speakers, or other ratios")
        elif labelled and not (counts[0] and counts[1]):
            problems.append(
                f"the {split} split has one class only ({counts[1]} validate, {counts[0]} non-validate). "
                "Label more speakers, or change the splits"
            )
    return problems


def check_classes(corpus: Corpus, where: str) -> None:
    """Nothing can be learned from one class, in the corpus or in its training split."""
    for split in (None, "train", "test"):
        rows = [row for row in corpus.rows if row.label is not None and split in (None, row.split)]
        present = {row.label or 0 for row in rows}
        if len(present) != 1:
            continue
        label = present.pop()
        found = f"only one class: all {len(rows):,} labelled rows are {LABELS[label]}, and none is {LABELS[1 - label]}"
        if split is None:
            corpus.problems.append(f"{where}: {found}. A model needs examples of both; add or correct labels")
            return
        if split == "train":
            corpus.problems.append(f"{where}: the train split has {found}. Label more speakers, or change the splits")
        else:
            corpus.notes[f"rows in the {split} split, whose scores will mean little as all are {LABELS[label]}"] = [
                row.source for row in rows
            ]
