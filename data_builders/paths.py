"""Finding a corpus's files, whichever system named them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.data_builders.schema import Corpus
from valtiming.errors import ValTimingError
from valtiming.formats.tables import FilePath, names_a_format
from valtiming.formats.values import fold

OTHER_FORM = "other forms of a recording, such as its video, ignored"


def is_dataset(source: FilePath) -> bool:
    """Whether `datasets` saved it, or it is a Hub id. A mistyped path to a file is not sent to the Hub."""
    path = Path(source).expanduser()
    if isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not path.parent.exists():
        return not names_a_format(path)
    return (path / "dataset_dict.json").exists() or all(
        (path / name).exists() for name in ("state.json", "dataset_info.json")
    )


def files_under(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """Sorted, at any depth, less hidden files and those that Excel and macOS leave behind."""
    found = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name for name in sorted(folders) if _visible(name) and os.path.realpath(Path(parent, name)) not in seen
        ]
        found += [Path(parent, name) for name in names if _visible(name) and name.lower().endswith(tuple(suffixes))]
    return sorted(found)


def files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _visible(path.name) and path.suffix.lower() in suffixes)


def one_form(recordings: Sequence[Path], found: Corpus | None = None) -> list[Path]:
    """Of talk.wav and talk.mp4, the one that comes first in AUDIO_SUFFIXES. The others are noted in `found`."""
    by_preference = sorted(recordings, key=lambda file: -AUDIO_SUFFIXES.index(file.suffix.lower()))
    chosen = set({file.with_suffix(""): file for file in by_preference}.values())
    for file in recordings:
        if found and file not in chosen:
            found.note(OTHER_FORM, str(file))
    return [file for file in recordings if file in chosen]


def _visible(name: str) -> bool:
    return not name.startswith((".", "~$", "__MACOSX"))


class AudioFinder:
    """Turns the names in a table into absolute paths. A name is relative to `root`, the table's folder."""

    def __init__(self, root: Path) -> None:
        self._root = os.path.realpath(root)
        self._found: dict[str, str] = {}
        self._listings: dict[str, dict[str, list[str]]] = {}

    def __call__(self, name: str) -> str:
        """The file's path, or where it was expected if it is missing."""
        if name not in self._found:
            if "\0" in name:
                raise ValTimingError(f"{name!r} is not a file's name")
            expected = os.path.normpath(os.path.join(self._root, name.replace("\\", "/")))
            self._found[name] = expected if os.path.exists(expected) else self._search(name) or expected
        return self._found[name]

    def _search(self, name: str) -> str | None:
        """Allow for Windows's letter case and macOS's decomposed kana, and for a full path from a Windows machine."""
        path = PureWindowsPath(name)
        firsts = range(1, len(path.parts)) if path.drive else [0]
        return next(filter(None, (self._follow(path.parts[first:]) for first in firsts)), None)

    def _follow(self, parts: Sequence[str]) -> str | None:
        path = self._root
        for part in parts:
            if path not in self._listings:
                self._listings[path] = {"..": [".."]}
                for entry in os.listdir(path) if os.path.isdir(path) else ():
                    self._listings[path].setdefault(fold(entry), []).append(entry)
            matches = self._listings[path].get(fold(part), [])
            if part not in matches and len(matches) != 1:
                return None
            path = os.path.normpath(os.path.join(path, part if part in matches else matches[0]))
        return path


def settled(file: str | Path) -> Path:
    """One spelling of a file's path. Links to folders are followed, and a link to the file keeps its own name."""
    return Path(file).parent.resolve() / Path(file).name


def name_from(folder: Path, file: str | Path) -> str:
    """How a table in `folder` names `file`: relative if the two are kept near each other, so that they can move."""
    path = settled(file)
    near = path.is_relative_to(folder.resolve().parent) and folder.resolve().parent != Path(path.anchor)
    return Path(
        os.path.relpath(path, folder.resolve()) if near or path.is_relative_to(folder.resolve()) else path
    ).as_posix()
