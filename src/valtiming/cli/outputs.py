"""The one rule for what a command may write over."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

from valtiming.errors import ValTimingError


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace an output that exists")


def check_output(target: Path, overwrite: bool, recordings: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse, before any work is done, to replace a file without `overwrite`, or a recording at all."""
    from valtiming.audio.decoding import AUDIO_SUFFIXES

    if target.suffix.lower() in AUDIO_SUFFIXES or target.resolve() in {Path(path).resolve() for path in recordings}:
        raise ValTimingError(f"{target} is a recording; choose another output")
    if target.is_file() and not overwrite:
        raise ValTimingError(f"{target} exists; choose another name, or add --overwrite")
