"""`valtiming evaluate`"""

import argparse
import json
import logging
from pathlib import Path

from valtiming.cli.outputs import add_overwrite_argument, check_outputs
from valtiming.errors import ValTimingError
from valtiming.files import write_text

_MODEL_OPTIONS = ("data", "corpus", "label_column", "with_audio", "threads", "device")
_TESTED = ("macro_f1", "roc_auc", "average_precision", "v_precision", "v_recall", "v_f1", "nv_f1")

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    systems = parser.add_argument_group(
        "systems (each is tested against the first; NAME=PATH names one, and paths of one name are its seeds or folds)"
    )
    what = systems.add_mutually_exclusive_group()
    many: dict = {"nargs": "+", "action": "append", "default": []}
    what.add_argument("--model", **many, metavar="M", help="model folders, runs or Hub ids (default: the starter)")
    what.add_argument("--predictions", **many, metavar="CSV", help="tables of label and probability, or runs")
    systems.add_argument("--compare", **many, metavar="OTHER", help="more systems of the same kind")
    systems.add_argument("--threshold", type=_fraction, metavar="P", help="in place of each system's own")

    data = parser.add_argument_group("data (by default, read as the first model's training run read its own)")
    data.add_argument(
        "--data", **many, metavar="D", help="labelled folders or tables, which combine; repeat it for each corpus"
    )
    data.add_argument(
        "--split", choices=("test", "validation", "train", "all"), default="test", help="(default: %(default)s)"
    )
    data.add_argument("--corpus", choices=("folder", "tesc"), help="the layout")
    data.add_argument("--label-column", metavar="COLUMN", help="the column of timing labels")
    data.add_argument("--encoding", help="of text tables; Japanese Excel saves cp932")

    output = parser.add_argument_group("output")
    output.add_argument("--score", choices=_TESTED, default=_TESTED[0], help="the one to test (default: %(default)s)")
    form = output.add_mutually_exclusive_group()
    form.add_argument("--format", choices=("text", "markdown", "latex"), default="text", help="of the tables")
    form.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    output.add_argument("--report", type=Path, metavar="HTML", help="write a self-contained report")
    output.add_argument("--with-audio", action="store_true", help="put the worst errors' audio in the report")
    output.add_argument("--save-predictions", type=Path, metavar="CSV", help="write the first system's answers")
    add_overwrite_argument(parser)

    parser.add_argument("--threads", type=int, metavar="N", help="CPU threads")
    parser.add_argument("--device", help="cpu (the default), or a torch device such as cuda")


def run(args: argparse.Namespace) -> None:
    from valtiming.train.evaluation.predictions_file import write_predictions
    from valtiming.train.evaluation.report import wording
    from valtiming.train.evaluation.summary import correct_comparisons, score_split
    from valtiming.train.runs.systems import read_systems, run_systems, select_corpus

    given = [*(args.predictions or args.model or [[None]]), *args.compare]
    _check_options(args, [path for paths in (*given, *args.data) for path in paths if path])
    notes: dict[str, list[str]] = {}
    if args.predictions:
        corpora = read_systems(given, args.encoding or "utf-8", args.split, args.threshold)
        if args.report and len(corpora) > 1:
            raise ValTimingError(f"--report takes one corpus, and the tables name {len(corpora)}")
    else:
        models = [model for paths in given for model in paths]
        options = {name: getattr(args, name) for name in ("corpus", "label_column", "encoding")}
        selected = [select_corpus(models, args.split, {"dir": data, **options}) for data in args.data or [None]]
        tables = {row.source.rpartition(":")[0] for corpus in selected for row in corpus.rows}
        check_outputs(_outputs(args), args.overwrite, tables)  # a folder's own tables are inputs too
        corpora = {}
        if len({corpus.name for corpus in selected}) < len(selected):
            raise ValTimingError("--data names the same corpus twice")
        for corpus in selected:
            corpora[corpus.name], notes[corpus.name] = run_systems(corpus, args.threshold, args.threads, args.device)
    summaries = {name: score_split(systems, args.score, notes.get(name, ())) for name, systems in corpora.items()}
    correct_comparisons([other for summary in summaries.values() for other in summary["comparisons"]])

    (name, summary), *more = summaries.items()
    if args.json:
        extras = ({"split": args.split} if notes else {}) | ({"corpora": summaries} if more else {})
        print(json.dumps(summary | extras, indent=2))
    else:
        print(wording.report(summaries, args.format))
    if args.format == "latex":
        logger.info("%s", "\n".join(wording.corpora_findings(summaries)))
    if args.save_predictions:
        names = wording.short_names(list(corpora))
        write_predictions(
            args.save_predictions, dict(zip(names, (own[0].seeds for own in corpora.values()), strict=True))
        )
    if args.report:
        from valtiming.train.evaluation.report.page import as_html

        write_text(args.report, as_html(summary, corpora[name], with_audio=args.with_audio))


def _check_options(args: argparse.Namespace, inputs: list[str]) -> None:
    from valtiming.formats.tables import TABLE_SUFFIXES

    for name in _MODEL_OPTIONS:
        if args.predictions and getattr(args, name):
            raise ValTimingError(f"--{name.replace('_', '-')} goes with --model, not with --predictions")
    if args.with_audio and not args.report:
        raise ValTimingError("--with-audio needs --report")
    if args.report and len(args.data) > 1:
        raise ValTimingError("--report takes one corpus; give --data once")
    if args.report and (args.report.suffix.lower() not in (".html", ".htm") or args.report.is_dir()):
        raise ValTimingError(f"{args.report}: the report's name must be that of a file, and end in .html")
    if (target := args.save_predictions) and target.suffix.lower() not in TABLE_SUFFIXES:
        raise ValTimingError(f"{target}: the name of a table must end in {', '.join(TABLE_SUFFIXES)}")
    check_outputs(_outputs(args), args.overwrite, [*inputs, *(path.partition("=")[2] or path for path in inputs)])


def _outputs(args: argparse.Namespace) -> list[Path]:
    return [target for target in (args.report, args.save_predictions) if target]


def _fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text}")
    return float(text)
