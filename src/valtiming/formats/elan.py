"""ELAN's EAF."""

import mimetypes
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.formats.tiers import Tier, checked_interval


def read_elan(path: Path) -> list[Tier]:
    from pympi.Elan import Eaf

    try:
        document = Eaf(str(path), suppress_version_warning=True)
        entries = {name: document.get_annotation_data_for_tier(name) for name in document.get_tier_names()}
        # ELAN counts from the media's origin, where one is set, and we count from the start of the recording.
        origin = int(next((media.get("TIME_ORIGIN", 0) for media in document.media_descriptors), 0))
    except Exception as error:  # pympi raises a bare Exception
        raise ValTimingError(f"{path}: not an ELAN file, or damaged ({error})") from error
    tiers = []
    for name, annotations in entries.items():
        settings = document.get_parameters_for_tier(name)
        if any(None in annotation[:2] for annotation in annotations):
            if settings.get("PARENT_REF"):
                continue  # a subdivision with no times of its own
            raise ValTimingError(f"{path}: the tier {name!r} has annotations that are not aligned to times")
        intervals = [
            checked_interval(path, name, (start + origin) / 1000, (end + origin) / 1000, text)
            for start, end, text, *_ in sorted(annotations)
        ]
        tiers.append(Tier(name, intervals, settings.get("PARTICIPANT") or None, bool(settings.get("PARENT_REF"))))
    return tiers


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
