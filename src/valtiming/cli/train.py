"""`valtiming train`"""

import argparse
import json
import logging
import os
from pathlib import Path

INTERMIXED = True

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="paper, tuned, small, starter, or a YAML file")
    parser.add_argument("overrides", metavar="KEY=VALUE", nargs="*", help="settings in place of the recipe's")
    parser.add_argument("--output", metavar="DIR", type=Path, required=True, help="the model will be DIR/model")
    parser.add_argument(
        "--stage",
        action="append",
        choices=("emotion", "paralinguistic", "timing", "distil"),
        help="run only this stage; may be repeated",
    )


def run(args: argparse.Namespace) -> None:
    from valtiming.train.recipes.loading import load_recipe

    recipe = load_recipe(args.recipe, args.overrides)  # before torch, so that a typo is refused at once

    from valtiming.train.runs.run import run_recipe

    metrics = run_recipe(recipe, args.output, args.stage)
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(metrics, indent=2))
        if (args.output / "model").exists():
            logger.info("The model is in %s", args.output / "model")
