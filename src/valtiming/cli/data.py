"""`valtiming data`: check a corpus, split tables, and draft labels."""

import argparse
import json
import logging
import math
from pathlib import Path
from typing import get_args

from valtiming.data_builders.schema import SplitBy
from valtiming.errors import ValTimingError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="ACTION", required=True)
    check, split, label, phrases = (
        commands.add_parser(action.__name__[1:], help=action.__doc__, description=action.__doc__)
        for action in (_check, _split, _label, _phrases)
    )
    for subparser, action in ((check, _check), (split, _split), (label, _label), (phrases, _phrases)):
        subparser.set_defaults(action=action)

    check.add_argument("data", nargs="+", metavar="DATA", help="a folder, table or annotation file; several combine")
    check.add_argument("--corpus", choices=["folder", "meld_st", "jvnv", "tesc"], default="folder", help="the layout")
    check.add_argument("--label-column", metavar="COLUMN", help="the column of timing labels (default: label)")
    check.add_argument("--unlabelled", action="store_true", help="check audio that needs no labels")
    check.add_argument("--json", action="store_true", help="print the report as JSON")

    split.add_argument("tables", nargs="+", metavar="TABLE", help="CSV, TSV, JSON Lines or xlsx; several are pooled")
    split.add_argument("--output", "-o", required=True, metavar="CSV", help="the table to write")
    split.add_argument(
        "--stratify", metavar="COLUMN", help="keep its balance in each split (default: label or emotion)"
    )
    split.add_argument("--speaker-column", metavar="COLUMN", help="the column of speakers (default: speaker)")
    split.add_argument("--resplit", action="store_true", help="discard the tables' own split column")
    split.add_argument("--drop-shared", action="store_true", help='leave out rows by "Ross and Rachel" or "All"')

    for subparser in (check, split):
        subparser.add_argument(
            "--ratios", nargs="+", type=float, metavar="SHARE", help="train, validation, test (default: 0.7 0.15 0.15)"
        )
        subparser.add_argument(
            "--split-by",
            choices=get_args(SplitBy),
            default="group",
            help="what stays in one split (default: group, which keeps speakers, pairs and dialogues together)",
        )
        subparser.add_argument("--seed", type=int, default=42, help="chooses among equally good splits (default: 42)")

    label.add_argument("inputs", nargs="+", metavar="INPUT", help="folders, two-channel recordings or transcripts")
    label.add_argument(
        "--output", "-o", required=True, metavar="CSV", help="the table to write: CSV, TSV, JSONL or xlsx"
    )
    label.add_argument("--overwrite", action="store_true", help="replace the output, and any corrections made in it")
    label.add_argument("--phrases", metavar="FILE", help="your own phrase list; `valtiming data phrases` prints ours")
    label.add_argument("--speakers", metavar="TABLE", help="who is on which channel: file_name, channel, speaker")
    label.add_argument("--only", metavar="WHO", help="label only this speaker's, or this channel's, utterances")
    label.add_argument(
        "--max-gap", type=_seconds, default=5.0, metavar="S", help="latest start of a reply (default: 5)"
    )
    label.add_argument(
        "--silence", type=_seconds, default=0.3, metavar="S", help="pause that ends an utterance (default: 0.3)"
    )
    label.add_argument(
        "--whisper",
        default="openai/whisper-small",
        metavar="MODEL",
        help="transcribes recordings that have no transcript (default: %(default)s)",
    )
    label.add_argument("--language", help="for Whisper, such as ja or en (default: detected for each recording)")

    for subparser in (check, split, label):
        subparser.add_argument("--encoding", default="utf-8", help="of text tables; Japanese Excel saves cp932")


def run(args: argparse.Namespace) -> None:
    args.action(args)


def _seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected seconds from 0, not {text}")
    return float(text)


def _check(args: argparse.Namespace) -> None:
    """Report on a corpus, and list every problem in it."""
    from valtiming.data_builders.checking.report import summarise, summary_text
    from valtiming.data_builders.corpus import raise_problems, read_corpus

    options = {name: getattr(args, name) for name in ("encoding", "ratios", "seed", "split_by")}
    options["label_column"] = args.label_column or "label"
    corpus = read_corpus(args.corpus, args.data, require=() if args.unlabelled else None, **options)
    if corpus.emotions_only and not args.label_column:
        logger.warning("no 'label' column, so this is checked as an emotion corpus; --label-column names another")
        corpus = read_corpus(args.corpus, args.data, require=["emotion"], **options)
    summary = summarise(corpus.rows)
    if args.json:
        report = {"splits": summary, "notes": corpus.notices(), "problems": corpus.problems}
        print(json.dumps(report, indent=2, ensure_ascii=False), flush=True)
    else:
        notes = "".join(f"note: {notice}\n" for notice in corpus.notices())
        print(summary_text(summary) + notes + "No problems found.\n" * (not corpus.problems), end="", flush=True)
    raise_problems(corpus.problems, limit=None)


def _split(args: argparse.Namespace) -> None:
    """Add a speaker-disjoint, stratified split column to tables."""
    from valtiming.data_builders.splitting.tables import split_tables

    names = ("ratios", "stratify", "speaker_column", "split_by", "seed", "encoding", "resplit", "drop_shared")
    options = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    print(split_tables(args.tables, args.output, **options), end="")


def _label(args: argparse.Namespace) -> None:
    """Draft timing labels from the listener's replies."""
    from valtiming.data_builders.corpus import raise_problems
    from valtiming.data_builders.drafting.labels import COLUMNS, draft_rows, find_dialogues, read_speakers
    from valtiming.data_builders.drafting.phrases import PhraseList
    from valtiming.data_builders.drafting.whisper import Transcriber
    from valtiming.data_builders.schema import Corpus
    from valtiming.formats.tables import write_table

    output = Path(args.output)
    if output.is_dir():
        raise ValTimingError(f"{output} is a folder; name a table in it, such as {output / 'metadata.csv'}")
    if output.is_file() and not args.overwrite:
        raise ValTimingError(f"{output} exists and may hold your corrections; choose another name, or --overwrite")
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


def _phrases(args: argparse.Namespace) -> None:
    """Print the phrase list, to copy and edit."""
    from valtiming.data_builders.drafting.phrases import default_phrases

    print(default_phrases(), end="")
