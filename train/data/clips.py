"""From a corpus's rows to the samples that a model hears, decoded once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from valtiming.audio.samples import Samples
from valtiming.audio.segments import Segment, read_segments
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import Hearing
from valtiming.inference.hearing import heard_part
from valtiming.inference.store import FORMAT_VERSION
from valtiming.train.data.cache import Cache, file_stamp, key_of


@dataclass(frozen=True)
class Example:
    row: Row
    key: str  # of its samples in the cache
    samples: int


def read_clips(rows: Iterable[Row]) -> Iterator[tuple[int, Samples]]:
    """Each row's index and mono samples, uncropped. Each file is decoded once, however many rows name it."""
    by_file: dict[str, list[tuple[int, Segment]]] = defaultdict(list)
    for index, row in enumerate(rows):
        by_file[row.audio].append((index, Segment(row.channel, row.start, row.end)))
    for path, entries in by_file.items():
        for position, samples in read_segments(path, [segment for _, segment in entries]):
            yield entries[position][0], samples


def prepare(rows: Sequence[Row], hearing: Hearing, cache: Cache) -> list[Example]:
    """Put each row's cropped samples in the cache, unless they are there."""
    keys = [key_of(file_stamp(row.audio), row.channel, row.start, row.end, hearing, FORMAT_VERSION) for row in rows]
    missing = [(row, key) for row, key in zip(rows, keys, strict=True) if key not in cache]
    clips = read_clips(row for row, _ in missing)
    for index, samples in tqdm(clips, "decoding", len(missing), leave=False, disable=None, unit="clip"):
        row, key = missing[index]
        try:
            cache.write(key, heard_part(hearing, samples))
        except ValTimingError as error:
            raise ValTimingError(f"{row.source}: {row.audio}: {error}") from error
    return [Example(row, key, cache.length(key)) for row, key in zip(rows, keys, strict=True)]
