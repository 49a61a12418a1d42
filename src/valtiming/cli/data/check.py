"""`valtiming data check`"""

import argparse
import json
import logging

from valtiming.cli.data.split import add_split_arguments
from valtiming.cli.options import add_encoding_argument

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help="folders, tables, annotation files or datasets")
    parser.add_argument("--corpus", choices=["folder", "meld_st", "jvnv", "tesc"], default="folder", help="the layout")
    parser.add_argument("--label-column", metavar="COLUMN", help="the column of timing labels (default: label)")
    parser.add_argument("--unlabelled", action="store_true", help="check audio that needs no labels")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_split_arguments(parser)
    add_encoding_argument(parser)


def run(args: argparse.Namespace) -> None:
    from valtiming.data_builders.answers.makers import count_makers, makers_text
    from valtiming.data_builders.checking.report import summarise, summary_text
    from valtiming.data_builders.checking.shortcuts import find_shortcuts, shortcut_warnings
    from valtiming.data_builders.corpus import raise_problems, read_corpus

    options = {name: getattr(args, name) for name in ("encoding", "ratios", "seed", "split_by")}
    options["label_column"] = args.label_column or "label"
    corpus = read_corpus(args.corpus, args.data, require=() if args.unlabelled else None, **options)
    if corpus.emotions_only and not args.label_column:
        logger.warning("no 'label' column, so this is checked as an emotion corpus; --label-column names another")
        corpus = read_corpus(args.corpus, args.data, require=["emotion"], **options)
    summary, shortcuts = summarise(corpus.rows), find_shortcuts(corpus.rows)
    makers = count_makers(corpus.rows)
    if args.json:
        report = {
            "splits": summary,
            "labelled_by": makers,
            "notes": corpus.notices(),
            "shortcuts": shortcuts,
            "problems": corpus.problems,
        }
        print(json.dumps(report, indent=2, ensure_ascii=False), flush=True)
    else:
        whose = f"labels: {makers_text(makers)}\n" if any(makers.values()) else ""
        notes = "".join(f"note: {notice}\n" for notice in corpus.notices())
        warnings = "".join(f"warning: {warning}\n" for warning in shortcut_warnings(shortcuts))
        verdict = "" if warnings or corpus.problems else "No problems found.\n"
        print(summary_text(summary) + whose + notes + warnings + verdict, end="", flush=True)
    raise_problems(corpus.problems, limit=None)
