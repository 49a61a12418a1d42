"""MELD-ST's Japanese part: emotion and sentiment labels on dubbed dialogue."""

import re
from pathlib import Path

from valtiming.data_builders.folder import collecting, parse_targets
from valtiming.data_builders.schema import Corpus, ReadOptions, Row
from valtiming.errors import ValTimingError
from valtiming.formats.tables import read_table

HUB_ID = "ku-nlp/MELD-ST"
_AUDIO_FOLDERS = {"train": "train", "valid": "dev", "test": "test"}  # the tables say "valid" where the audio says "dev"
_SEVERAL = re.compile(
    r"\s(?:and|&)\s|[/,]|^(?:all|both|everyone|everybody|others|the (?:rest|others|gang))$"
    r"|^(?:the )?(?:guys|girls|kids|gang|crowd)$|\bfriends$",
    re.IGNORECASE,
)


def several_speakers(name: str) -> bool:
    """ "Ross and Rachel", "Joey/Drake" or "All": the row holds a voice that also goes by another name."""
    return bool(_SEVERAL.search(name))


def read_meld_st(path: Path, options: ReadOptions, corpus: Corpus) -> None:
    """The published splits share their speakers, so the three tables are pooled to be split anew."""
    root = next((folder for folder in (path / "ENG_JPN", path) if (folder / "jpn_train.csv").is_file()), None)
    if not root:
        raise ValTimingError(f"{path}: not MELD-ST's layout: ENG_JPN/jpn_train.csv is missing")
    for part, folder in _AUDIO_FOLDERS.items():
        with collecting(corpus):
            table = read_table(root / f"jpn_{part}.csv", options.encoding)
            number, speaker, emotion, sentiment = map(table.need, ("id", "speaker", "emotion", "sentiment"))
            clips = (root / "JPN" / folder).resolve()
            for source, cells in table:
                if not cells[speaker] or several_speakers(cells[speaker]):
                    corpus.note("rows with several speakers or none, left out", source)
                    continue
                row = Row(str(clips / f"{folder}_{cells[number]}.wav"), source, speaker=cells[speaker])
                row.text = cells.get("japanese") or None
                parse_targets(row, {"emotion": cells[emotion], "sentiment": cells[sentiment]}, options, corpus)
                corpus.rows.append(row)


def download_meld_st() -> Path:
    """Fetch the Japanese part into the Hub's cache. The corpus is gated: the user must have been given access."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(HUB_ID, repo_type="dataset", allow_patterns=["ENG_JPN/*.csv", "ENG_JPN/JPN/*"]))
    except Exception as error:  # the Hub's errors and its HTTP client's have no common base
        raise ValTimingError(
            f"cannot download {HUB_ID} ({type(error).__name__}). Ask for access at "
            f"https://huggingface.co/datasets/{HUB_ID} and run `hf auth login`, or give the folder of a copy"
        ) from error
