"""Finding the two-party dialogues in folders, recordings and transcripts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.drafting.replies import Utterance
from valtiming.data_builders.drafting.transcripts import dialogue_stem, read_transcript, with_channels
from valtiming.data_builders.drafting.whisper import WhisperUnavailable
from valtiming.data_builders.folder import collecting, files_beside
from valtiming.data_builders.paths import files_under
from valtiming.data_builders.schema import Corpus
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import ANNOTATION_SUFFIXES, is_annotation, split_choice
from valtiming.formats.tables import TABLE_SUFFIXES, FilePath, read_table

TRANSCRIPT_SUFFIXES = (*ANNOTATION_SUFFIXES, *TABLE_SUFFIXES, ".json")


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
