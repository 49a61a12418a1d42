"""`valtiming data label`"""

import argparse
import logging
import math
from pathlib import Path

from valtiming.cli.options import add_encoding_argument
from valtiming.cli.outputs import add_overwrite_argument, check_output
from valtiming.errors import ValTimingError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="folders, two-channel recordings or transcripts")
    parser.add_argument(
        "--output", "-o", required=True, metavar="CSV", help="the table to write: CSV, TSV, JSONL or xlsx"
    )
    add_overwrite_argument(parser)
    parser.add_argument("--phrases", metavar="FILE", help="your own phrase list; `valtiming data phrases` prints ours")
    parser.add_argument("--speakers", metavar="TABLE", help="who is on which channel: file_name, channel, speaker")
    parser.add_argument("--only", metavar="WHO", help="label only this speaker's, or this channel's, utterances")
    parser.add_argument(
        "--max-gap", type=_seconds, default=5.0, metavar="S", help="latest start of a reply (default: 5)"
    )
    parser.add_argument(
        "--silence", type=_seconds, default=0.3, metavar="S", help="pause that ends an utterance (default: 0.3)"
    )
    parser.add_argument(
        "--whisper",
        default="openai/whisper-small",
        metavar="MODEL",
        help="transcribes recordings that have no transcript (default: %(default)s)",
    )
    parser.add_argument("--language", help="for Whisper, such as ja or en (default: detected for each recording)")
    add_encoding_argument(parser)


def run(args: argparse.Namespace) -> None:
    from valtiming.data_builders.corpus import raise_problems
    from valtiming.data_builders.drafting.dialogues import find_dialogues
    from valtiming.data_builders.drafting.labels import COLUMNS, draft_rows
    from valtiming.data_builders.drafting.phrases import PhraseList
    from valtiming.data_builders.drafting.whisper import Transcriber
    from valtiming.data_builders.schema import Corpus
    from valtiming.data_builders.speakers import read_speakers
    from valtiming.formats.tables import write_table

    output = Path(args.output)
    if output.is_dir():
        raise ValTimingError(f"{output} is a folder; name a table in it, such as {output / 'metadata.csv'}")
    check_output(output, args.overwrite, filter(None, (args.phrases, args.speakers)))
    phrases = PhraseList(args.phrases)
    speakers = read_speakers(args.speakers, args.encoding) if args.speakers else {}
    transcribe = Transcriber(args.whisper, args.language, args.silence)
    found = Corpus()
    rows = []
    try:
        for dialogue in find_dialogues(args.inputs, transcribe, found, encoding=args.encoding, silence=args.silence):
            rows += draft_rows(
                dialogue, phrases, output.parent, max_gap=args.max_gap, speakers=speakers, only=args.only
            )
    except KeyboardInterrupt:
        if rows and not output.exists():  # transcribing may have taken hours
            write_table(output, rows, COLUMNS)
            logger.warning("%s holds the dialogues finished so far", output)
        raise
    for notice in found.notices():
        logger.warning("%s", notice)
    if rows:
        write_table(output, rows, COLUMNS)
        hits = sum(row["label"] == "validate" for row in rows)
        print(f"{output}: {len(rows):,} utterances, {hits:,} validate and {len(rows) - hits:,} non-validate")
        if hits:
            logger.warning("These labels are made by rule. Read the reply and rule columns, and correct the labels.")
        else:
            logger.warning("No reply matched a validating phrase. With only one class, no model can be trained.")
    raise_problems(found.problems, limit=None)
    if not rows:
        whose = f" by {args.only!r}" if args.only else ""
        raise ValTimingError(f"{', '.join(args.inputs)}: no recording or transcript with utterances{whose}")


def _seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected seconds from 0, not {text}")
    return float(text)
