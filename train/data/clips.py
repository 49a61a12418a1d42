"""From a corpus's rows to the samples that a model hears, decoded once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from valtiming.audio.samples import Samples
from valtiming.audio.segments import Segment, read_segments
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import Hearing
from valtiming.inference.hearing import heard_part
from valtiming.train.data.cache import Cache, file_stamp, key_of

# Calls a function on every item, perhaps in other processes, under a description for the progress bar.
Each = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]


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


def as_row(item: Example | Row | Mapping[str, Any]) -> Row:
    if isinstance(item, Example | Row):
        return item.row if isinstance(item, Example) else item
    if not (isinstance(item, Mapping) and isinstance(item.get("audio"), str)):
        raise ValTimingError("a dataset's rows need a file's path under `audio`, as in a split from load_corpus")
    columns = {field.name: item[field.name] for field in fields(Row) if field.name in item}
    return Row(**{"source": "the dataset", **columns})


def prepare(rows: Sequence[Row], hearing: Hearing, cache: Cache, each: Each) -> list[Example]:
    """Put each row's cropped samples in the cache, unless they are there."""
    keys = [key_of(file_stamp(row.audio), row.channel, row.start, row.end, hearing) for row in rows]
    by_file: dict[str, dict[str, Row]] = defaultdict(dict)
    for key, row in zip(keys, rows, strict=True):
        by_file[row.audio][key] = row
    files = each(partial(_decode, hearing, cache), list(by_file.values()), "decoding")
    lengths = {key: length for file in files for key, length in file.items()}
    return [Example(row, key, lengths[key]) for row, key in zip(rows, keys, strict=True)]


def _decode(hearing: Hearing, cache: Cache, rows: Mapping[str, Row]) -> dict[str, int]:
    """One file's rows, by key -> their lengths."""
    lengths = {key: cache.length(key) for key in rows if key in cache}
    missing = [key for key in rows if key not in lengths]
    for index, samples in read_clips(rows[key] for key in missing):
        key = missing[index]
        try:
            heard = heard_part(hearing, samples)
        except ValTimingError as error:
            raise ValTimingError(f"{rows[key].source}: {rows[key].audio}: {error}") from error
        cache.write(key, heard)
        lengths[key] = len(heard)
    return lengths
