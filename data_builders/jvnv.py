"""JVNV: four actors' emotional speech, with laughs, sobs and other non-verbal sounds."""

import re
from pathlib import Path

from valtiming.data_builders.folder import parse_targets
from valtiming.data_builders.paths import files_under
from valtiming.data_builders.schema import Corpus, ReadOptions, Row
from valtiming.errors import ValTimingError
from valtiming.formats.tables import read_text

_CLIP = re.compile(r"(?P<speaker>[FM]\d+)_(?P<script>(?P<emotion>[a-z]+)_(?:regular|free)_\d+)")


def read_jvnv(path: Path, options: ReadOptions, corpus: Corpus) -> None:
    root = (path / "jvnv_v1" if (path / "jvnv_v1").is_dir() else path).resolve()
    clips = {file: _CLIP.fullmatch(file.stem) for file in files_under(root, [".wav"])}
    if not any(clips.values()):
        raise ValTimingError(f"{path}: not JVNV's layout: no file like F1/anger/regular/F1_anger_regular_01.wav")
    scripts = root / "transcription.csv"  # no header: script|non-verbal phrase|text
    lines = read_text(scripts, options.encoding).splitlines() if scripts.is_file() else []
    texts = {cells[0]: cells[-1] for cells in (line.split("|", 2) for line in lines)}
    for file, name in clips.items():
        if not name:
            corpus.note("files not named as JVNV's are, left out", str(file))
            continue
        row = Row(str(file), str(file), speaker=name["speaker"], text=texts.get(name["script"]))
        parse_targets(row, {"emotion": name["emotion"]}, options, corpus)
        corpus.rows.append(row)
