"""The table that says who speaks on which channel of each recording."""

from pathlib import Path

from valtiming.data_builders.paths import AudioFinder
from valtiming.errors import ValTimingError
from valtiming.formats.tables import FilePath, read_table
from valtiming.formats.values import parse_channel

Speakers = dict[tuple[str, int | None], str]  # (recording, channel) -> name


def read_speakers(path: FilePath, encoding: str = "utf-8") -> Speakers:
    table = read_table(path, encoding)
    file, channel, speaker = map(table.need, ("file_name", "channel", "speaker"))
    find_audio = AudioFinder(table.path.parent)
    speakers = {}
    for source, row in table:
        try:
            if not Path(find_audio(row[file])).is_file():
                raise ValTimingError(f"missing audio: {find_audio(row[file])}")
            speakers[find_audio(row[file]), parse_channel(row[channel])] = row[speaker]
        except ValTimingError as error:
            raise ValTimingError(f"{source}: {error}") from error
    return speakers
