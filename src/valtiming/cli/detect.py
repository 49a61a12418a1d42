"""`valtiming detect`"""

import argparse
import logging
import os
import sys
from pathlib import Path

from valtiming.cli import report_error
from valtiming.cli.options import add_detector_arguments, load_detector
from valtiming.cli.outputs import add_overwrite_argument, check_outputs
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import split_choice
from valtiming.formats.tables import names_a_format
from valtiming.inference.decision import Decision
from valtiming.inference.output import FORMATS, WRITERS, render, save

INTERMIXED = True

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help="audio or video, such as WAV, FLAC, MP3 or MP4")
    parser.add_argument("--format", choices=FORMATS, help="default: what --output's suffix says, or table")
    files_only = ", ".join(writer.suffix for writer in WRITERS.values() if not writer.text)
    parser.add_argument(
        "--output", metavar="F", help=f"a file, also {files_only}; or FOLDER/, for one file a recording"
    )
    add_overwrite_argument(parser)
    parser.add_argument(
        "--channel",
        type=lambda text: int(text) if text.isdecimal() else text,
        default="auto",
        help="auto, separate, mix, or one channel's number from 0",
    )
    parser.add_argument(
        "--segments",
        metavar="F",
        help="score these utterances, with their words: a table, transcript, RTTM or annotation file; "
        "F#NAME for one tier or speaker",
    )
    parser.add_argument("--encoding", default="utf-8", help="of the --segments file")
    add_detector_arguments(parser)


def run(args: argparse.Namespace) -> int:
    output = Path(args.output) if args.output and args.output != "-" else None
    into_folder = output is not None and (output.is_dir() or args.output.endswith(("/", os.sep)))
    format = _format(args.format, None if into_folder else output)
    targets = _targets(args.files, output, format, into_folder)
    inputs = [*args.files, *([split_choice(args.segments)[0]] if args.segments else [])]
    check_outputs(targets.values() or filter(None, [output]), args.overwrite, inputs)
    segments = None
    if args.segments:
        if len(args.files) > 1:
            raise ValTimingError("--segments describes one recording, so give one FILE")
        from valtiming.formats.segments import load_segments

        segments = load_segments(args.segments, args.encoding, audio=args.files[0], silence=args.silence)
    detector, options = load_detector(args)
    done: list[tuple[str, list[Decision]]] = []
    for file in args.files:
        try:
            decisions = detector.detect(file, channel=args.channel, segments=segments, **options)
        except ValTimingError as error:
            report_error(error)
            continue
        if not decisions:
            cause = f"{args.segments} has no segment to score" if args.segments else "no speech found"
            logger.info("%s: %s, so no decisions", file, cause)
        if targets:
            save(targets[file], [(file, decisions)], format)
        elif not output:
            print(render(file, decisions, format, header=not done), end="", file=sys.stdout, flush=True)
        done.append((file, decisions))
    if output and not targets and done:
        save(output, done, format)
    return int(len(done) < len(args.files))


def _format(chosen: str | None, file: Path | None) -> str:
    """One of WRITERS. A file's name never promises what it does not hold, unless the user chose."""
    suffix = file.suffix.lower() if file else ""
    named = next((name for name, writer in WRITERS.items() if writer.suffix.lower() == suffix), None)
    if named and named not in FORMATS and chosen == "csv":  # the same columns
        return named
    if suffix == ".xlsx" and chosen:
        raise ValTimingError(f"{file}: a workbook cannot hold the {chosen} format; leave --format out")
    if file and not chosen and not named and names_a_format(file):
        known = ", ".join(dict.fromkeys(writer.suffix for writer in WRITERS.values()))
        raise ValTimingError(f"{file}: {suffix} files are not written; use one of {known}, or give --format")
    return chosen or named or "table"


def _targets(files: list[str], output: Path | None, format: str, into_folder: bool) -> dict[str, Path]:
    """Where each recording's result goes, if each has a file of its own."""
    separate = WRITERS[format].one_recording and len(files) > 1
    if separate and not into_folder and (not output or output.is_file() or names_a_format(output)):
        raise ValTimingError(f"a {format} file describes one recording: give --output FOLDER for several")
    if not output or not (separate or into_folder):
        return {}
    targets = {file: output / (Path(file).stem + WRITERS[format].suffix) for file in files}
    if len(set(targets.values())) < len(targets):
        raise ValTimingError(f"two recordings have the same name, so their results would collide in {output}")
    return targets
