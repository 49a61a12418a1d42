"""Datasets with an `Audio` column: making one of a corpus's cut clips, and unpacking one to read it as a corpus.

Both handle the clips as bytes, since `datasets` needs torchcodec and FFmpeg to encode or decode them.
"""

import hashlib
import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
from filelock import FileLock
from huggingface_hub import cached_assets_path

from valtiming.audio.decoding import probe
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.audio.segments import Segment, read_segments
from valtiming.audio.wav import wav_bytes
from valtiming.errors import ValTimingError
from valtiming.files import replacing
from valtiming.formats.tables import FilePath, Table, column_key, read_table, with_spans, write_table
from valtiming.formats.values import parse_span

_PLACE = ("start", "end", "channel")  # in the recording that a clip was cut from
_SLACK, _SAMPLED = 0.1, 200  # seconds; rows
_CLIPS_AT_ONCE = 256  # an Arrow array holds 2 GB at most

logger = logging.getLogger(__name__)


def with_clips(corpus: datasets.DatasetDict) -> datasets.DatasetDict:
    """Put each row's clip in place of its path and times. Groups become numbers, so that no local path is left."""
    groups = dict.fromkeys(group for split in corpus.values() for group in split["group"])
    numbers = {group: str(number) for number, group in enumerate(groups)}
    result = datasets.DatasetDict()
    for name, split in corpus.items():
        kept = split.remove_columns([*_PLACE, "source"])
        features = datasets.Features({**kept.features, "audio": datasets.Audio(SAMPLE_RATE)})
        clips = _clips(split.to_list())
        parts = (clips[first : first + _CLIPS_AT_ONCE] for first in range(0, len(clips), _CLIPS_AT_ONCE))
        columns = {key: kept.data.column(key) for key in features}
        columns["audio"] = pa.chunked_array([pa.array(part, datasets.Audio.pa_type) for part in parts])
        columns["group"] = pa.array([numbers[group] for group in split["group"]])
        result[name] = datasets.Dataset(pa.table(columns), datasets.DatasetInfo(features=features), split.split)
    return result


def _clips(rows: list[dict[str, Any]]) -> list[dict[str, Any] | None]:
    """Each recording is decoded once."""
    by_file, clips = defaultdict(list), {}
    for index, row in enumerate(rows):
        by_file[row["audio"]].append(index)
    by_file.pop(None, None)  # typed rows
    for path, indices in by_file.items():
        segments = [Segment(rows[index]["channel"], rows[index]["start"], rows[index]["end"]) for index in indices]
        for position, samples in read_segments(path, segments):
            clips[indices[position]] = wav_bytes(samples)
    return [{"bytes": clips[index], "path": f"{index}.wav"} if index in clips else None for index in range(len(rows))]


def as_folder(source: FilePath) -> Path:
    """A saved dataset, or one on the Hub, as a cached folder of clips with a table."""
    path = Path(source).expanduser()
    saved = path.exists()
    try:
        found = datasets.load_from_disk(str(path)) if saved else datasets.load_dataset(source)
    except Exception as error:  # the Hub client passes on its HTTP library's errors as well as its own
        cause = (
            "the saved dataset is damaged" if saved else "no such file or folder, and no such dataset could be fetched"
        )
        raise ValTimingError(f"{source}: {cause} ({type(error).__name__})") from error
    splits = found if isinstance(found, datasets.DatasetDict) else {"train": found}
    digest = hashlib.sha256()
    for row, clip in _rows(splits, source):
        digest.update(json.dumps(row).encode() + (clip or b""))
    folder = cached_assets_path("valtiming", "datasets") / f"{path.name}-{digest.hexdigest()[:16]}"
    with FileLock(f"{folder}.lock"):  # every training process comes here
        if not folder.exists():
            _unpack(_rows(splits, source), folder, source)
    return folder


def _rows(splits: Any, source: FilePath) -> Iterator[tuple[dict[str, str], bytes | None]]:
    """Each row as the cells of a table, and its audio, unless that is a file already."""
    for name, split in splits.items():
        audio = [key for key, kind in split.features.items() if isinstance(kind, datasets.Audio)]
        header = Table(Path(source), {column_key(key): key for key in split.features}, [], [])
        typed = not audio and header.find("text") and not header.find("file_name")
        if len(audio) != 1 and "audio" not in audio and not typed:
            raise ValTimingError(f"{source}: the dataset needs one Audio column, and its {name} split has {len(audio)}")
        kinds = {
            key: kind
            for key, kind in split.features.items()
            if isinstance(kind, datasets.Value | datasets.ClassLabel) and column_key(key) != "file_name"
        }
        text = header.columns.get(header.find("text") or "", "")
        batches = split.with_format("arrow").iter(_CLIPS_AT_ONCE)
        for number, record in enumerate(record for batch in batches for record in batch.to_pylist()):
            row = {key: _cell(record[key], kind) for key, kind in kinds.items()}
            if "group" in row:  # a table's name for the rows that stay together
                row.setdefault("pair", row.pop("group"))
            if list(splits) != ["train"]:  # which is what `datasets` calls rows that nobody has split
                row["split"] = name
            clip = None if typed else record["audio" if "audio" in audio else audio[0]]
            if not clip and row.get(text):
                yield row, None
                continue
            if not clip or (clip["bytes"] is None and not os.path.isfile(clip["path"] or "")):
                raise ValTimingError(f"{source}: row {number} of the {name} split has no audio")
            suffix = re.search(r"\.[A-Za-z0-9]{1,5}$", clip["path"] or "")
            file = f"{list(splits).index(name)}-{number}{suffix[0] if suffix else '.wav'}"
            yield {"file_name": os.path.abspath(clip["path"]) if clip["bytes"] is None else file, **row}, clip["bytes"]


def _cell(value: Any, kind: Any) -> str:
    if isinstance(kind, datasets.ClassLabel):
        return "" if value is None or value < 0 else kind.int2str(value)
    return "" if value is None else str(value)


def _unpack(rows: Iterator[tuple[dict[str, str], bytes | None]], folder: Path, source: FilePath) -> None:
    with replacing(folder) as scratch:
        scratch.mkdir()
        listing, records, files = scratch / "metadata.csv", [], dict[bytes, str]()
        for row, clip in rows:
            records.append(row)
            if clip is not None:
                header = Table(listing, {column_key(key): key for key in row}, [], [])
                if header.find("start") or header.find("offset"):  # rows that hold the same recording share its file
                    row["file_name"] = files.setdefault(hashlib.sha256(clip).digest(), row["file_name"])
                if not (scratch / row["file_name"]).exists():
                    (scratch / row["file_name"]).write_bytes(clip)
        write_table(listing, records)
        table = read_table(listing)
        if stale := _stale_places(table):
            logger.warning("%s: its clips are cut already, so these columns are not used: %s", source, ", ".join(stale))
            write_table(listing, table.rows, [key for key in table.columns if key not in stale])


def _stale_places(table: Table) -> list[str]:
    """The columns that say where each clip was cut from, and not what to cut from it.

    Most such times span just their clip's length, or lie outside it. Such a channel belongs to clips that have one.
    """
    keys = {name: key for name in (*_PLACE, "offset") if (key := table.find(name))}
    votes, channels = [], []
    with suppress(ValTimingError):  # reading the corpus names the fault
        table, file = with_spans(table), table.need("file_name")
        start, end = table.find("start") or "", table.find("end") or ""
        for row in table.rows[:: len(table.rows) // _SAMPLED + 1] if keys else ():
            if row[file]:
                info = probe(table.path.parent / row[file])
                channels.append(info.channels)
                if span := parse_span(row.get(start, ""), row.get(end, ""), empty=True):
                    votes.append(span[1] > info.seconds + _SLACK or abs(span[1] - span[0] - info.seconds) <= _SLACK)
    cut = 2 * sum(votes) > len(votes)
    stale = {"channel": set(channels) == {1} and (cut or not votes)}
    return [key for name, key in keys.items() if stale.get(name, cut)]
