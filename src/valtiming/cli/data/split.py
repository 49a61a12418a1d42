"""`valtiming data split`"""

import argparse
from pathlib import Path
from typing import get_args

from valtiming.cli.options import add_encoding_argument
from valtiming.cli.outputs import add_overwrite_argument, check_output
from valtiming.data_builders.schema import SplitBy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", help="CSV, TSV, JSON Lines or xlsx; several are pooled")
    parser.add_argument(
        "--output", "-o", required=True, metavar="CSV", help="a new table; or TABLE itself, to add the column to it"
    )
    add_overwrite_argument(parser)
    parser.add_argument(
        "--stratify", metavar="COLUMN", help="keep its balance in each split (default: label or emotion)"
    )
    parser.add_argument("--speaker-column", metavar="COLUMN", help="the column of speakers (default: speaker)")
    parser.add_argument("--resplit", action="store_true", help="discard the tables' own split column")
    parser.add_argument("--drop-shared", action="store_true", help='leave out rows by "Ross and Rachel" or "All"')
    add_split_arguments(parser)
    add_encoding_argument(parser)


def add_split_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ratios", nargs="+", type=float, metavar="SHARE", help="train, validation, test (default: 0.7 0.15 0.15)"
    )
    parser.add_argument(
        "--split-by",
        choices=get_args(SplitBy),
        default="group",
        help="what stays in one split (default: group, which keeps speakers, pairs and dialogues together)",
    )
    parser.add_argument("--seed", type=int, default=42, help="chooses among equally good splits (default: 42)")


def run(args: argparse.Namespace) -> None:
    from valtiming.data_builders.splitting.tables import in_place, split_tables

    # Adding the column to the table itself loses nothing of it, so it needs no --overwrite.
    check_output(
        Path(args.output), args.overwrite, revising=in_place(args.tables, args.output) and not args.drop_shared
    )
    names = ("ratios", "stratify", "speaker_column", "split_by", "seed", "encoding", "resplit", "drop_shared")
    options = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    print(split_tables(args.tables, args.output, **options), end="")
