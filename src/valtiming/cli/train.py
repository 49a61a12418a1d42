"""`valtiming train`"""

import argparse
import json
import logging
import os
from pathlib import Path
from typing import Any

INTERMIXED = True

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="quick, small, tuned, paper, starter, or a YAML file")
    parser.add_argument("overrides", metavar="KEY=VALUE", nargs="*", help="settings in place of the recipe's")
    parser.add_argument("--output", metavar="DIR", type=Path, required=True, help="the model will be DIR/model")
    part = parser.add_mutually_exclusive_group()
    part.add_argument(
        "--stage",
        action="append",
        choices=("emotion", "paralinguistic", "timing", "distil"),
        help="run only this stage; may be repeated",
    )
    part.add_argument(
        "--curve", metavar="N,N", type=_sizes, help="a learning curve: train on each number of rows, and then on all"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an edited model, and stages trained with other settings"
    )


def run(args: argparse.Namespace) -> None:
    from valtiming.train.recipes.loading import load_recipe

    recipe = load_recipe(args.recipe, args.overrides)  # before torch, so that a typo is refused at once
    recipe.overwrite |= args.overwrite

    from valtiming.train.runs.curve import learning_curve
    from valtiming.train.runs.run import run_recipe

    curve = learning_curve(recipe, args.output, args.curve) if args.curve else []
    results = curve or run_recipe(recipe, args.output, args.stage)
    if os.environ.get("RANK", "0") == "0":
        split = None if curve else _repeated_split(recipe, results)
        print(_table(args.output, split, recipe.seeds) if split else json.dumps(results, indent=2))
        for point in curve:
            logger.info("%7d training rows:  %s", point["training_rows"], _scores(point))
        if (args.output / "model").exists():
            logger.info("The model is in %s", args.output / "model")


def _repeated_split(recipe: Any, results: Any) -> str | None:
    """The last split that each seed or fold has scored."""
    scored = results.get("distil") or results.get("timing")
    return list(scored)[-1] if scored and (recipe.seeds or recipe.folds) else None


def _table(output: Path, split: str, seeds: list[int]) -> str:
    from valtiming.train.evaluation.report.wording import report
    from valtiming.train.evaluation.summary import System, score_split
    from valtiming.train.runs.repeats import read_run

    logger.info("Scores on the %s split. Each run's are in %s", split, output / "metrics.json")
    return report({split: score_split([System(str(output), read_run(output, split, seeds))])})


def _scores(point: dict[str, Any]) -> str:
    from valtiming.train.evaluation.metrics import TITLES
    from valtiming.train.evaluation.report.wording import score_cell

    return "  ".join(f"{point['split']} {TITLES[key]} {score_cell(point, key)}" for key in point["intervals"])


def _sizes(text: str) -> list[int]:
    if not all(size.strip().isdecimal() and int(size) > 1 for size in text.split(",")):
        raise argparse.ArgumentTypeError(f"expected numbers of rows such as 100,200,400, not {text}")
    return [int(size) for size in text.split(",")]
