"""`valtiming detect`"""

import argparse
import logging
import sys
from pathlib import Path

from valtiming.cli import report_error
from valtiming.cli.options import add_detector_arguments, load_detector
from valtiming.errors import ValTimingError
from valtiming.files import write_text
from valtiming.inference.output import FORMATS, render

INTERMIXED = True
_MANY_FILES = ("table", "jsonl", "csv")  # the other formats describe one recording

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="WAV, FLAC, MP3, Ogg/Opus or M4A, at any rate")
    parser.add_argument("--format", choices=FORMATS, help="default: what --output's suffix says, or table")
    parser.add_argument("--output", metavar="F", type=Path, help="a file; or a folder, for one file a recording")
    parser.add_argument(
        "--channel",
        type=lambda text: int(text) if text.isdecimal() else text,
        default="auto",
        help="auto, separate, mix, or one channel's number from 0",
    )
    parser.add_argument(
        "--segments",
        metavar="F",
        help="score these utterances: a table, TextGrid, ELAN or Audacity file; F#TIER for one tier",
    )
    parser.add_argument("--encoding", default="utf-8", help="of the --segments file")
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> int:
    by_suffix = {suffix.lower(): name for name, suffix in reversed(FORMATS.items())}
    format = args.format or by_suffix.get(args.output.suffix.lower() if args.output else "", "table")
    targets = _targets(args, format)
    segments = None
    if args.segments:
        if len(args.files) > 1:
            raise ValTimingError("--segments describes one recording, so give one FILE")
        from valtiming.formats.segments import load_segments

        segments = load_segments(args.segments, args.encoding, audio=args.files[0])
    detector, options = load_detector(args)
    done: list[str] = []
    for file in args.files:
        try:
            decisions = detector.detect(file, channel=args.channel, segments=segments, **options)
        except ValTimingError as error:
            report_error(error)
            continue
        if not decisions:
            logger.info("%s: no speech found, so no decisions", file)
        done.append(render(file, decisions, format, header=bool(targets) or not done))
        if targets:
            write_text(targets[file], done[-1])
        elif not args.output:
            print(done[-1], end="", file=sys.stdout, flush=True)
    if args.output and not targets and done:
        write_text(args.output, "".join(done))
    return int(len(done) < len(args.files))


def _targets(args: argparse.Namespace, format: str) -> dict[str, Path]:
    """Where each recording's result goes, if each has a file of its own. No input is ever written over."""
    from valtiming.audio.decoding import AUDIO_SUFFIXES

    separate = format not in _MANY_FILES and len(args.files) > 1
    if separate and (not args.output or args.output.is_file()):
        raise ValTimingError(f"a {format} file describes one recording: give --output FOLDER for several")
    targets = {}
    if args.output and (separate or args.output.is_dir()):
        targets = {file: args.output / (Path(file).stem + FORMATS[format]) for file in args.files}
        if len(set(targets.values())) < len(targets):
            raise ValTimingError(f"two recordings have the same name, so their results would collide in {args.output}")
    inputs = {Path(path).resolve() for path in args.files}
    if args.segments:
        from valtiming.formats.annotations import split_choice

        inputs.add(Path(split_choice(args.segments)[0]).resolve())
    for target in targets.values() or filter(None, [args.output]):
        if target.resolve() in inputs or target.suffix.lower() in AUDIO_SUFFIXES:
            raise ValTimingError(f"{target} is an input or a recording; choose another --output")
    return targets
