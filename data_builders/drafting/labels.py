"""`valtiming data label`: find the dialogues, draft their labels, and lay them out as a corpus table."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.drafting.phrases import PhraseList
from valtiming.data_builders.drafting.replies import Utterance, draft_dialogue
from valtiming.data_builders.drafting.transcripts import dialogue_stem, read_transcript, with_channels
from valtiming.data_builders.drafting.whisper import WhisperUnavailable
from valtiming.data_builders.folder import collecting, files_beside
from valtiming.data_builders.paths import AudioFinder, files_under, name_from
from valtiming.data_builders.schema import LABELS, Corpus
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import ANNOTATION_SUFFIXES, is_annotation, split_choice
from valtiming.formats.tables import TABLE_SUFFIXES, FilePath, read_table
from valtiming.formats.values import fold, parse_channel

COLUMNS = ("file_name", "start", "end", "channel", "speaker", "pair", "label", "labelled_by", "text", "reply", "rule")
TRANSCRIPT_SUFFIXES = (*ANNOTATION_SUFFIXES, *TABLE_SUFFIXES, ".json")

Speakers = dict[tuple[str, int | None], str]  # (recording, channel) -> name


def find_dialogues(
    inputs: Sequence[FilePath],
    transcribe: Callable[[Path], list[Utterance]],
    found: Corpus,
    *,
    encoding: str = "utf-8",
    silence: float = 0.3,
) -> Iterator[list[Utterance]]:
    """The two-party dialogues in folders, recordings and transcripts.

    Faulty transcripts are refused before any work is done. A recording that cannot be used is only recorded in
    `found`, so that the transcription of the others is not lost.
    """
    transcripts, recordings = _sort_inputs(inputs, encoding, found)
    by_audio: dict[Path, dict[Path, list[Utterance]]] = defaultdict(lambda: defaultdict(list))
    for transcript in transcripts:
        with collecting(found):
            for utterance in read_transcript(transcript, encoding, silence):
                by_audio[utterance.audio][transcript].append(utterance)

    # A recording of one party is one side of a dialogue, whose other side has a name like its own.
    dialogues: dict[tuple[Path, bool], list[Utterance]] = defaultdict(list)
    for audio, versions in by_audio.items():
        utterances = [utterance for version in versions.values() for utterance in version]
        parties = {utterance.party for utterance in utterances}
        if sum(len({u.party for u in version}) for version in versions.values()) > len(parties):
            found.problems.append(f"{audio}: {' and '.join(map(str, versions))} both transcribe it; name one of them")
        else:
            dialogues[(audio, True) if len(parties) > 1 else (audio.parent / dialogue_stem(audio), False)] += utterances
    for (name, _), dialogue in dialogues.items():
        parties = {utterance.party for utterance in dialogue}
        if len(parties) != 2:
            found.problems.append(
                f"{name}: expected two speakers, and the transcript has {len(parties)} ({', '.join(sorted(parties))}). "
                "Files of one speaker each go by names such as talk1_A and talk1_B"
            )
    raise_problems(found.problems, limit=None)
    for dialogue in dialogues.values():
        for audio in sorted({utterance.audio for utterance in dialogue}):
            if not audio.is_file():
                found.note("recordings that are missing, which training will need", str(audio))
        with collecting(found):
            yield with_channels(dialogue)

    for audio in recordings:
        if audio not in by_audio:
            try:
                yield transcribe(audio)
            except ValTimingError as error:
                found.problems.append(str(error))
                if isinstance(error, WhisperUnavailable):
                    return


def _sort_inputs(inputs: Sequence[FilePath], encoding: str, found: Corpus) -> tuple[list[Path], list[Path]]:
    transcripts, recordings = [], []
    for path in map(Path, inputs):
        if path.is_dir():
            recordings += files_under(path, AUDIO_SUFFIXES)
            for file in files_under(path, TRANSCRIPT_SUFFIXES):
                with collecting(found):
                    transcripts += [file] * _is_transcript(file, encoding, found)
        elif not split_choice(path)[0].exists():
            raise ValTimingError(f"{path}: no such file or folder")
        elif path.suffix.lower() in AUDIO_SUFFIXES:
            recordings.append(path)
            for file in files_beside([path], TRANSCRIPT_SUFFIXES)[path]:
                with collecting(found):
                    transcripts += [file] * _is_transcript(file, encoding, found)
        else:
            transcripts.append(path)
    transcripts, recordings = (
        [file.parent.resolve() / file.name for file in files] for files in (transcripts, recordings)
    )
    return list(dict.fromkeys(transcripts)), list(dict.fromkeys(recordings))


def _is_transcript(file: Path, encoding: str, found: Corpus) -> bool:
    """A folder also holds notes, lists of speakers and earlier drafts."""
    if is_annotation(file, encoding):
        return True
    try:
        table = read_table(file, encoding)
        if table.find("text") and not table.find("labelled_by") and (table.find("start") or file.suffix != ".txt"):
            return True
    except ValTimingError:
        if file.suffix.lower() in TABLE_SUFFIXES:
            raise
    found.note("files that are not transcripts, ignored", str(file))
    return False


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


def draft_rows(
    dialogue: Sequence[Utterance],
    phrases: PhraseList,
    folder: Path,
    *,
    max_gap: float,
    speakers: Speakers,
    only: str | None = None,
) -> list[dict[str, object]]:
    """Rows with COLUMNS, for a table in `folder`. `only` keeps the utterances of one speaker or channel."""
    names = {audio: name_from(folder, audio) for audio in {utterance.audio for utterance in dialogue}}
    # Two sides in one recording are known for a pair by that; in two recordings, they need a name in common.
    shared = (
        name_from(folder, dialogue[0].audio.with_name(dialogue_stem(dialogue[0].audio))) if len(names) > 1 else None
    )
    rows: list[dict[str, object]] = []
    for draft in draft_dialogue(dialogue, phrases, max_gap):
        utterance = draft.utterance
        speaker = speakers.get((str(utterance.audio), utterance.channel)) or utterance.speaker
        if only is None or fold(only) in (fold(speaker or ""), utterance.party, str(utterance.channel)):
            times = round(utterance.start, 3), round(draft.end, 3)
            rule = draft.rule or ("no phrase matched" if draft.reply else "no reply")
            where = (names[utterance.audio], *times, utterance.channel, speaker, utterance.pair or shared)
            what = (LABELS[bool(draft.rule)], "rule", utterance.text, draft.reply, rule)
            rows.append(dict(zip(COLUMNS, (*where, *what), strict=True)))
    return rows
