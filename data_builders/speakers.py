"""The table that says who speaks in each recording: on which channel, or under which name in its transcript."""

import logging
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from valtiming.audio.decoding import probe
from valtiming.data_builders.paths import AudioFinder, settled
from valtiming.errors import ValTimingError
from valtiming.formats.tables import FilePath, read_table
from valtiming.formats.values import fold, parse_channel

# (recording, channel or folded alias) -> name. None stands for the whole recording.
Speakers = dict[tuple[str, int | str | None], str]

logger = logging.getLogger(__name__)


def read_speakers(path: FilePath, encoding: str = "utf-8") -> Speakers:
    table = read_table(path, encoding, expect=["alias"])
    file, speaker = table.need("file_name"), table.need("speaker")
    channel, alias = table.find("channel") or "", table.find("alias") or ""
    find_audio, describe = AudioFinder(table.path.parent), cache(probe)
    speakers: Speakers = {}
    for source, row in table:
        try:
            audio = settled(find_audio(row[file]))
            if not audio.is_file():
                raise ValTimingError(f"missing audio: {audio}")
            number, count = parse_channel(row.get(channel, "")), describe(audio).channels
            if number is not None and number >= count:
                raise ValTimingError(f"no channel {number} in {row[file]}, which has {count}, counted from 0")
            voices = [fold(row[alias])] if row.get(alias) else [None, 0] if count == 1 else [number]
            for voice in voices if row[speaker] else ():
                if fold(earlier := speakers.setdefault((str(audio), voice), row[speaker])) != fold(row[speaker]):
                    raise ValTimingError(
                        f"an earlier row calls this voice {earlier!r}. Tell speakers apart by their 'channel', or by "
                        "their 'alias' in the transcript"
                    )
        except ValTimingError as error:
            raise ValTimingError(f"{source}: {error}") from error
    return speakers


def speaker_of(speakers: Speakers, audio: Path, channel: int | None, alias: str | None = None) -> str | None:
    """The table's name for a voice, or else the transcript's."""
    return speakers.get((str(audio), fold(alias or ""))) or speakers.get((str(audio), channel)) or alias


def check_voices(speakers: Speakers, voices: Iterable[tuple[Path, int | None, str | None]]) -> None:
    """Refuse rows that name none of a recording's (recording, channel, alias), or that make two people one."""
    voices = sorted(voices, key=str)
    for audio in dict.fromkeys(audio for audio, _, _ in voices):
        own = [voice for voice in voices if voice[0] == audio]
        rows = {name for (recording, _), name in speakers.items() if recording == str(audio)}
        names = [speaker_of(speakers, *voice) for voice in own]
        merged = len(set(names)) < len({(name, alias or at) for name, (_, at, alias) in zip(names, own, strict=True)})
        if rows and (merged or rows - set(names)):
            heard = ", ".join(alias or ("one voice" if at is None else f"channel {at}") for _, at, alias in own)
            raise ValTimingError(
                f"{audio}: the speakers table ({', '.join(sorted(rows))}) does not fit what it holds ({heard}). Where "
                "speakers share a channel, give each row the transcript's name for them in an 'alias' column"
            )


def warn_unused(speakers: Speakers, recordings: Iterable[str | Path]) -> None:
    """A table may cover more than this run's recordings, but not none of them."""
    listed, given = {recording for recording, _ in speakers}, {str(settled(audio)) for audio in recordings}
    if listed and not listed & given:
        raise ValTimingError(f"the speakers table names none of these recordings; its first is {min(listed)}")
    if unused := listed - given:
        logger.warning("recordings in the speakers table that are not inputs: %d (first %s)", len(unused), min(unused))
    if listed and (unnamed := given - listed):
        logger.warning("recordings that the speakers table leaves out: %d (first %s)", len(unnamed), min(unnamed))
