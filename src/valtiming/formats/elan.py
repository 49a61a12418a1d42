"""ELAN's EAF."""

import mimetypes
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

from valtiming.errors import ValTimingError
from valtiming.formats.tiers import Tier, checked_interval
from valtiming.formats.values import fold


def read_elan(path: Path, recording: Path | None = None) -> list[Tier]:
    from pympi.Elan import Eaf

    try:
        document = Eaf(str(path), suppress_version_warning=True)
        entries = _annotations(document)
        origin = _origin(document.media_descriptors, recording or path)
    except Exception as error:  # pympi raises a bare Exception
        raise ValTimingError(f"{path}: not an ELAN file, or damaged ({error})") from error
    settings = {name: document.get_parameters_for_tier(name) for name in entries}
    tiers = []
    for name, annotations in entries.items():
        parent = settings[name].get("PARENT_REF") or None
        if any(None in annotation[:2] for annotation in annotations):
            if parent:
                continue  # a subdivision with no times of its own
            raise ValTimingError(f"{path}: the tier {name!r} has annotations that are not aligned to times")
        intervals = [
            checked_interval(path, name, (start + origin) / 1000, (end + origin) / 1000, text)
            for start, end, text in sorted(annotations, key=lambda annotation: annotation[:2])
        ]
        participant = settings[name].get("PARTICIPANT") or settings.get(parent or "", {}).get("PARTICIPANT")
        tiers.append(Tier(name, intervals, participant or None, parent))
    return tiers


def _annotations(document: Any) -> dict[str, list[tuple[int, int, str]]]:
    """Each tier's (start, end, text). pympi itself cannot follow a reference to a subdivided tier."""
    aligned = {key: entry for tier in document.tiers.values() for key, entry in tier[0].items()}
    referring = {key: entry for tier in document.tiers.values() for key, entry in tier[1].items()}

    def span(key: str) -> tuple[int, int]:
        for _ in document.tiers:
            key = referring[key][0] if key in referring else key
        return document.timeslots[aligned[key][0]], document.timeslots[aligned[key][1]]

    return {
        name: [(*span(key), aligned[key][2] if key in aligned else referring[key][1]) for key in (*tier[0], *tier[1])]
        for name, tier in document.tiers.items()
    }


def _origin(media: Sequence[dict[str, str]], recording: Path) -> int:
    """ELAN counts from an origin in each linked file. Ours is that of the recording, or of the likeliest to be it."""

    def fit(medium: dict[str, str]) -> tuple[bool, ...]:
        linked = PureWindowsPath(unquote(medium.get("MEDIA_URL", "")))
        here = os.path.isfile(recording.parent / linked.name)
        sound = medium.get("MIME_TYPE", "").startswith("audio") or linked.suffix.lower() == ".wav"
        return fold(linked.name) == fold(recording.name), fold(linked.stem) == fold(recording.stem), here, sound

    return int(max(media, key=fit, default={}).get("TIME_ORIGIN", 0))


def elan_text(tiers: Sequence[Tier], recording: str, folder: Path | None = None) -> str:
    """`folder` is where the file will be kept; by default, beside the recording."""
    from xml.etree.ElementTree import tostring

    from pympi.Elan import Eaf, to_adocument

    document = Eaf(author="valtiming")
    document.remove_tier("default")
    kind = "audio/x-wav" if recording.lower().endswith(".wav") else mimetypes.guess_type(recording)[0] or "audio/*"
    media, relative = Path(os.path.abspath(recording)), None
    with suppress(ValueError):  # on Windows, no relative path leads to another drive
        relative = Path(os.path.relpath(media, folder or media.parent)).as_posix()
        relative = relative if relative.startswith("../") else f"./{relative}"
    # ELAN takes its links as plain paths, and decodes no percent signs.
    document.add_linked_file(f"file:///{media.as_posix().removeprefix('/')}", relative, kind)
    for tier in tiers:
        document.add_tier(tier.name)
        for interval in tier.intervals:
            start = round(1000 * interval.start)  # ELAN counts whole milliseconds
            document.add_annotation(tier.name, start, max(round(1000 * interval.end), start + 1), interval.text)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(to_adocument(document, True), encoding="unicode")
