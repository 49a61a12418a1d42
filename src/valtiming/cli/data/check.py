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
    from valtiming.data_builders.checking.checks import unusable
    from valtiming.data_builders.checking.report import summarise, summary_text
    from valtiming.data_builders.checking.shortcuts import find_shortcuts, shortcut_warnings
    from valtiming.data_builders.checking.silence import check_sound
    from valtiming.data_builders.corpus import LAYOUTS, corpus_paths, raise_problems, read_corpus
    from valtiming.data_builders.schema import by_split

    options = {name: getattr(args, name) for name in ("encoding", "ratios", "seed", "split_by")}
    options["label_column"] = args.label_column or "label"
    paths = corpus_paths(args.corpus, args.data)
    labelled = LAYOUTS[args.corpus].has_labels and not args.unlabelled
    corpus = read_corpus(args.corpus, paths, require=() if args.unlabelled else None, **options)
    if corpus.emotions_only and not args.label_column:
        logger.warning("no timing labels, so this is checked as an emotion corpus; --label-column names their column")
        corpus, labelled = read_corpus(args.corpus, paths, require=["emotion"], **options), False
    check_sound(corpus)
    splits, warnings = by_split(corpus.rows), corpus.skipped
    if len(splits) == 1:  # it may be meant for `evaluate`, or to add to another corpus
        warnings.append(f"every row is in the {min(splits)} split, so `train` would refuse this corpus on its own")
    elif not corpus.problems:
        corpus.problems += unusable(splits, labelled)
    summary, shortcuts = summarise(corpus.rows), find_shortcuts(corpus.rows)
    makers = count_makers(corpus.rows)
    if args.json:
        report = {
            "splits": summary,
            "labelled_by": makers,
            "notes": corpus.notices(),
            "shortcuts": shortcuts,
            "warnings": warnings,
            "problems": corpus.problems,
        }
        print(json.dumps(report, indent=2, ensure_ascii=False), flush=True)
    else:
        whose = f"labels: {makers_text(makers)}\n" if any(makers.values()) else ""
        notes = "".join(f"note: {notice}\n" for notice in corpus.notices())
        doubts = "".join(f"warning: {warning}\n" for warning in (*warnings, *shortcut_warnings(shortcuts)))
        verdict = "" if doubts or corpus.problems else "No problems found.\n"
        print(summary_text(summary) + whose + notes + doubts + verdict, end="", flush=True)
    raise_problems(corpus.problems, limit=None)
