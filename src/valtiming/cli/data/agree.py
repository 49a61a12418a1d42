"""`valtiming data agree`"""

import argparse
import json
import logging
import shlex
from pathlib import Path
from typing import Any

from valtiming.cli.options import add_encoding_argument
from valtiming.cli.outputs import add_overwrite_argument, check_output

SHOWN = 20  # differing rows

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="+", metavar="TABLE", type=Path, help="two or more, one for each person")
    parser.add_argument(
        "--output", "-o", metavar="CSV", type=Path, help="a sheet to add the rows that differ to, for settling them"
    )
    add_overwrite_argument(parser)
    parser.add_argument("--label-column", metavar="COLUMN", default="label", help="the column of labels (label)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_encoding_argument(parser)


def run(args: argparse.Namespace) -> None:
    from valtiming.data_builders.answers.agreement import compare, report, write_differences
    from valtiming.data_builders.answers.sheets import SavedSheet, check_sheet_name, is_sheet
    from valtiming.data_builders.schema import ReadOptions

    if args.output:
        output = args.output.resolve()
        continued = is_sheet(output, args.encoding) and SavedSheet.read(output, args.encoding).settles
        check_output(args.output, args.overwrite, args.tables, revising=continued)
        check_sheet_name(args.output)
    comparison = compare(args.tables, ReadOptions(args.label_column, args.encoding))
    figures = report(comparison)
    unsettled = write_differences(comparison, args.output, args.encoding) if args.output else 0
    print(json.dumps(figures, indent=2, ensure_ascii=False) if args.json else _text(figures), flush=True)
    if unsettled:
        command = shlex.join(["valtiming", "annotate", str(args.output), "--annotator", "NAME"])
        logger.info("Rows to settle: %d. Give your own name in: %s", unsettled, command)
    elif args.output:
        logger.info("%s: no row is left to settle.", args.output)
    elif comparison.differing:
        logger.info("--output saves the rows that differ, for `valtiming annotate` to settle.")


def _text(figures: dict[str, Any]) -> str:
    lines = [_line(figures)]
    if len(figures["annotators"]) > 2:
        lines += (f"  {_line(pair)}" for pair in figures["pairs"])
    if differences := figures["differences"]:
        lines.append(f"Rows that differ: {len(differences):,}")
    for row in differences[:SHOWN]:
        times = "" if row["start"] is None else f", {row['start']:.2f} to {row['end']:.2f} s"
        channel = "" if row["channel"] is None else f", channel {row['channel']}"
        lines.append(f"  {row['file_name']}{times}{channel}.  {'; '.join(map(': '.join, row['labels'].items()))}")
    if len(differences) > SHOWN:
        lines.append(f"  and {len(differences) - SHOWN:,} more")
    return "\n".join([*lines, *(f"note: {note}" for note in figures["notes"])])


def _line(figures: dict[str, Any]) -> str:
    *others, last = figures["annotators"]
    agreed = (
        f"{', '.join(others)} and {last} agree on {figures['agreement']:.1%} of {figures['utterances']:,} utterances."
    )
    if figures["kappa"] is None:
        return f"{agreed} Kappa is undefined, since every label is the same."
    low, high = figures["kappa_interval"]
    return f"{agreed} {figures['method']}'s kappa is {figures['kappa']:z.2f} (95% interval {low:z.2f} to {high:z.2f})."
