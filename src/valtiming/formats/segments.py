"""A user's own utterance boundaries, for `valtiming detect --segments`."""

from pathlib import Path, PureWindowsPath

from valtiming.audio.segments import Segment
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import is_annotation, read_tiers, split_choice
from valtiming.formats.tables import FilePath, read_table
from valtiming.formats.values import fold, parse_channel, parse_span


def load_segments(path: FilePath, encoding: str = "utf-8", *, audio: FilePath | None = None) -> list[Segment]:
    """Read a table, TextGrid, ELAN or Audacity file, in time order.

    "talk.eaf#A,B" chooses tiers. `audio` chooses one recording's rows from a table that covers several.
    """
    found = _from_tiers(path, encoding) if is_annotation(path, encoding) else _from_table(path, encoding, audio)
    return [Segment(*segment) for segment in sorted(set(found), key=lambda s: (s[1], s[2], s[0] or 0))]


def _from_tiers(path: FilePath, encoding: str) -> list[tuple[int | None, float, float]]:
    file, chosen = split_choice(path)
    tiers = [tier for tier in read_tiers(path, encoding) if not tier.dependent]
    if not chosen and len(tiers) > 1 and any(tier.channel is None for tier in tiers):
        names = [tier.name for tier in tiers]
        raise ValTimingError(
            f"{file}: which of the tiers {', '.join(names)} hold the utterances? Choose by name, "
            f"as in '{file}#{names[0]}' or '{file}#{names[0]},{names[1]}'"
        )
    return [(tier.channel, interval.start, interval.end) for tier in tiers for interval in tier.intervals]


def _from_table(path: FilePath, encoding: str, audio: FilePath | None) -> list[tuple[int | None, float, float]]:
    table = read_table(path, encoding)
    start, end = table.need("start"), table.need("end")
    channel, file = table.find("channel") or "", table.find("file_name") or ""
    names = {row.get(file, "") for row in table.rows}
    if len(names) > 1:
        wanted = _parts(Path(audio).absolute()) if audio else ()
        matches = {name for name in names if name and wanted[-len(_parts(name)) :] == _parts(name)}
        matches = matches or {name for name in names if name and wanted[-1:] == _parts(name)[-1:]}
        if len(matches) != 1:
            cause = f"{len(matches)} of them match {audio}" if audio else "keep the rows of one"
            raise ValTimingError(f"{path}: the table covers {len(names)} recordings; {cause}")
        names = matches
    segments = []
    for source, row in table:
        if row.get(file, "") in names:
            try:
                if not (span := parse_span(row[start], row[end])):
                    raise ValTimingError("the start and the end are empty")
                segments.append((parse_channel(row.get(channel, "")), *span))
            except ValTimingError as error:
                raise ValTimingError(f"{source}: {error}") from error
    return segments


def _parts(path: FilePath) -> tuple[str, ...]:
    return tuple(map(fold, PureWindowsPath(path).parts))
