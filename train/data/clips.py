"""From a corpus's rows to the samples that a model takes. Each clip is decoded once, into the cache."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from valtiming.audio.samples import Samples
from valtiming.audio.segments import Segment, read_segments
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import MAX_WINDOW_SECONDS, Hearing
from valtiming.inference.hearing import heard_part
from valtiming.train.data.cache import Cache, file_stamp, key_of
from valtiming.train.data.processes import map_across_processes


def read_clips(rows: Iterable[Row], cache: Cache | None = None) -> Iterator[tuple[int, Samples]]:
    """Each row's index and mono samples, uncropped. Each file is decoded once, however many rows name it."""
    by_file: dict[str, list[tuple[int, Segment]]] = defaultdict(list)
    for index, row in enumerate(rows):
        if cache and (key := clip_key(row)) in cache:
            yield index, cache.read(key)
        else:
            by_file[row.recording].append((index, Segment(row.channel, row.start, row.end)))
    for path, entries in by_file.items():
        for position, samples in read_segments(path, [segment for _, segment in entries]):
            yield entries[position][0], samples


def clip_key(row: Row) -> str:
    return key_of(file_stamp(row.recording), row.channel, row.start, row.end)


def decode(rows: Iterable[Row], cache: Cache) -> dict[str, str]:
    """Put the rows' clips in the cache. Those that no model can take are returned by `clip_key`, with the reason."""
    by_file: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in filter(attrgetter("audio"), rows):
        by_file[row.recording][clip_key(row)] = row
    files = map_across_processes(partial(_decode_file, cache), list(by_file.values()), "decoding")
    return {key: reason for unusable in files for key, reason in unusable.items()}


def _decode_file(cache: Cache, rows: dict[str, Row]) -> dict[str, str]:
    missing, unusable = [key for key in rows if key not in cache], {}
    for index, samples in read_clips(rows[key] for key in missing):
        key = missing[index]
        try:
            heard_part(Hearing(MAX_WINDOW_SECONDS, trim=False), samples)
        except ValTimingError as error:
            unusable[key] = f"{rows[key].source}: {rows[key].audio}: {error}"
        else:
            cache.write(key, samples)
    return unusable


@dataclass(frozen=True, eq=False)
class ClipReader:
    """A decoded clip, cropped as the model takes it. Copy 0 is clean, and each other number is one augmentation."""

    cache: Cache
    hearing: Hearing
    augment: Any = None
    seed: int = 0
    training_rows: Sequence[Row] = ()

    def key(self, row: Row, copy: int = 0) -> str | None:
        return row.audio and key_of(clip_key(row), self.hearing, *([self._sources, copy] if copy else []))

    @cached_property
    def _sources(self) -> str:
        """All that an altered copy is made from. Babble in another fold's copies would hold this one's test voices."""
        places = map(Path, (*self.augment.rooms, *self.augment.noises))
        files = sorted(file_stamp(path) for place in places for path in (place, *place.rglob("*")) if path.is_file())
        voices = [clip_key(row) for row in self.training_rows if row.audio and self.augment.babble]
        return key_of(self.augment, self.seed, files, voices)

    def __call__(self, row: Row, copy: int = 0) -> Any:
        if not row.audio:
            return None
        samples = self.hearing.crop(self.cache.read(clip_key(row)))
        if not copy:
            return samples
        from valtiming.train.data.augment import augment  # `evaluate` reads clips too, and needs no scipy.signal

        rng = np.random.default_rng([self.seed, copy, zlib.crc32(samples.tobytes())])

        def voice() -> Samples:
            other = self.training_rows[int(rng.integers(len(self.training_rows)))]
            return self.cache.read(clip_key(other if other.audio else row))

        # Cropped again, as the model would crop such a clip: noise and echo move the edges of its sound.
        return self.hearing.crop(augment(samples, self.augment, rng, voice))
