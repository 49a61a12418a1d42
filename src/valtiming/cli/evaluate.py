"""`valtiming evaluate`"""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from valtiming.cli.outputs import add_overwrite_argument, check_outputs
from valtiming.errors import ValTimingError
from valtiming.files import write_text

if TYPE_CHECKING:
    from valtiming.inference.detector import Detector
    from valtiming.train.evaluation.predictions import Predictions
    from valtiming.train.evaluation.scoring import Selection
    from valtiming.train.evaluation.summary import Summary

    Result = tuple[Summary, list[Predictions]]

_MODEL_OPTIONS = ("data", "corpus", "label_column", "with_audio", "threads", "device")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--model", metavar="M", help="a model folder, training run or Hub id (default: the starter)")
    what.add_argument(
        "--predictions", nargs="+", metavar="CSV", help="tables of label and probability, or a run; folds are pooled"
    )
    parser.add_argument(
        "--compare", nargs="+", default=[], metavar="OTHER", help="a second model, or its tables, for a paired test"
    )
    parser.add_argument("--threshold", type=_fraction, metavar="P", help="in place of the model's or the table's own")

    data = parser.add_argument_group("data (by default, read as the model's training run read its own)")
    data.add_argument("--data", nargs="+", metavar="D", help="a labelled folder or table; several combine")
    data.add_argument(
        "--split", choices=("test", "validation", "train", "all"), default="test", help="(default: %(default)s)"
    )
    data.add_argument("--corpus", choices=("folder", "tesc"), help="the layout")
    data.add_argument("--label-column", metavar="COLUMN", help="the column of timing labels")
    data.add_argument("--encoding", help="of text tables; Japanese Excel saves cp932")

    output = parser.add_argument_group("output")
    output.add_argument("--json", action="store_true", help="print JSON in place of the table")
    output.add_argument("--report", type=Path, metavar="HTML", help="write a self-contained report")
    output.add_argument("--with-audio", action="store_true", help="put the worst errors' audio in the report")
    output.add_argument("--save-predictions", type=Path, metavar="CSV", help="write each utterance's probability")
    add_overwrite_argument(parser)

    parser.add_argument("--threads", type=int, metavar="N", help="CPU threads")
    parser.add_argument("--device", help="cpu (the default), or a torch device such as cuda")


def run(args: argparse.Namespace) -> None:
    from valtiming.train.evaluation.predictions_file import write_predictions
    from valtiming.train.evaluation.report.wording import as_text

    _check_options(args)
    summary, systems = _from_tables(args) if args.predictions else _from_models(args)
    print(json.dumps(summary, indent=2) if args.json else as_text(summary))
    if args.save_predictions:
        write_predictions(args.save_predictions, systems[0])
    if args.report:
        from valtiming.train.evaluation.report.page import as_html

        write_text(args.report, as_html(summary, systems, with_audio=args.with_audio))


def _from_tables(args: argparse.Namespace) -> "Result":
    from valtiming.train.evaluation.predictions_file import aligned, read_folds
    from valtiming.train.evaluation.summary import compare, summarise

    tables = [_tables(names, args.split) for names in (args.predictions, args.compare) if names]
    systems = [read_folds(paths, args.encoding or "utf-8", args.split) for paths in tables]
    if args.threshold is not None:
        systems = [replace(system, threshold=args.threshold) for system in systems]
    if not args.compare:
        return summarise(systems[0]), systems
    systems[1] = aligned(*systems)
    return {**summarise(systems[0]), "comparison": compare(*systems)}, systems


def _tables(names: list[str], split: str) -> list[str]:
    """A run's folder stands for its tables, one for each fold."""
    if not any(Path(name).is_dir() for name in names):
        return names
    from valtiming.train.runs.held_out import prediction_tables

    return [
        table for name in names for table in (prediction_tables(Path(name), split) if Path(name).is_dir() else [name])
    ]


def _from_models(args: argparse.Namespace) -> "Result":
    from valtiming.inference.detector import load
    from valtiming.train.evaluation.scoring import evaluate_detectors
    from valtiming.train.runs.held_out import by_fold

    def detectors(models: "list[str | None]") -> "list[Detector]":
        return [load(model, threads=args.threads, device=args.device or "cpu") for model in models]

    folds = by_fold([args.model, *args.compare])
    if len(folds) > 1 and args.split not in ("test", "validation"):
        raise ValTimingError(f"the folds of a cross-validation share their {args.split} rows; name one fold's folder")
    selected = [(partial(detectors, models), _select(models, args)) for models in folds]
    rows = (*selected[0][1].rows, *selected[0][1].others)  # a folder's own tables are inputs too
    check_outputs(_outputs(args), args.overwrite, {row.source.rpartition(":")[0] for row in rows})
    summary, systems = evaluate_detectors(selected, args.threshold)
    return {**summary, "split": args.split}, systems


def _select(models: "list[str | None]", args: argparse.Namespace) -> "Selection":
    from valtiming.inference import store
    from valtiming.train.recipes.settings import Data
    from valtiming.train.runs.held_out import Run, select_rows

    folders = [store.find_model(model) for model in models if model is not None]  # the starter heard nobody's data
    for folder in folders:
        store.read_config(folder)
    runs = [Run.of(folder) for folder in folders]
    chosen = {"dir": args.data, "corpus": args.corpus, "label_column": args.label_column, "encoding": args.encoding}
    data = next((run.data for run in runs if run), Data()).model_copy(update={k: v for k, v in chosen.items() if v})
    if not data.dir:
        raise ValTimingError("nothing to score: give --data with a labelled folder or table, or --predictions")
    return select_rows(data, args.split, folders)


def _check_options(args: argparse.Namespace) -> None:
    from valtiming.formats.tables import TABLE_SUFFIXES

    for name in _MODEL_OPTIONS:
        if args.predictions and getattr(args, name):
            raise ValTimingError(f"--{name.replace('_', '-')} goes with --model, not with --predictions")
    if len(args.compare) > 1 and not args.predictions:
        raise ValTimingError("--compare takes one model")
    if args.with_audio and not args.report:
        raise ValTimingError("--with-audio needs --report")
    if args.report and (args.report.suffix.lower() not in (".html", ".htm") or args.report.is_dir()):
        raise ValTimingError(f"{args.report}: the report's name must be that of a file, and end in .html")
    if (target := args.save_predictions) and target.suffix.lower() not in TABLE_SUFFIXES:
        raise ValTimingError(f"{target}: the name of a table must end in {', '.join(TABLE_SUFFIXES)}")
    check_outputs(_outputs(args), args.overwrite, [*(args.predictions or args.data or ()), *args.compare])


def _outputs(args: argparse.Namespace) -> list[Path]:
    return [target for target in (args.report, args.save_predictions) if target]


def _fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text}")
    return float(text)
