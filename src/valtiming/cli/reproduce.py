"""`valtiming reproduce`"""

import argparse
import logging
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.train.reproduce.rows import DEFAULT_MODELS, EXPERIMENTS, TABLES, select

INTERMIXED = True
_ENCODERS, _LLMS = ("hubert", "xlsr", "bert", "modernbert"), ("llama", "gpt")

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="paper, another shipped recipe, or a YAML file")
    parser.add_argument("overrides", metavar="KEY=VALUE", nargs="*", help="settings in place of the recipe's")
    parser.add_argument("--output", metavar="DIR", type=Path, required=True, help="gets tables.md, .tex and .json")
    parser.add_argument("--rows", metavar="A,B", help=f"run only these: {', '.join(EXPERIMENTS)}")
    parser.add_argument(
        "--table", type=int, choices=TABLES, action="append", default=[], help="run only its rows; may be repeated"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace tables and models that have been edited")
    baselines = parser.add_argument_group("Table 2's baselines")
    for family in _ENCODERS:
        default = DEFAULT_MODELS[family] or "the recipe's backbone"
        baselines.add_argument(f"--{family}", metavar="MODEL", help=f"(default: {default})")
    for family in _LLMS:
        baselines.add_argument(
            f"--{family}-url", metavar="URL", help="an OpenAI-compatible endpoint, which is sent the transcripts"
        )
        baselines.add_argument(f"--{family}-model", metavar="NAME", help="the name that the endpoint knows it by")
        baselines.add_argument(
            f"--{family}-key-env", metavar="VARIABLE", help="the variable that holds its key (default: send no key)"
        )


def run(args: argparse.Namespace) -> int:
    from valtiming.data_builders.drafting.endpoint import Endpoint
    from valtiming.train.recipes.loading import load_recipe

    rows = select(args.rows.split(",") if args.rows is not None else (), args.table)
    endpoints = {}
    for family in _LLMS:
        url, model, key_variable = (getattr(args, f"{family}_{option}") for option in ("url", "model", "key_env"))
        if url and model:
            endpoints[family] = Endpoint(url, model, key_variable)
        elif url:
            raise ValTimingError(f"--{family}-model is missing: name the model that the endpoint is to run")
        elif model or key_variable:
            raise ValTimingError(f"--{family}-url is missing: there is no default endpoint")
    recipe = load_recipe(args.recipe, args.overrides)  # before torch, so that a typo is refused at once
    recipe.overwrite |= args.overwrite

    from valtiming.train.reproduce.experiments import Baselines
    from valtiming.train.reproduce.run import reproduce
    from valtiming.train.reproduce.tables import as_markdown

    models = {family: model for family in _ENCODERS if (model := getattr(args, family))}
    results = reproduce(recipe, args.output, rows, Baselines(models, endpoints))
    print(as_markdown(results), end="")
    done = {row["row"] for table in results["tables"].values() for row in table["rows"] if row["scores"]} & set(rows)
    logger.info("%d of %d rows have a result. The tables are in %s", len(done), len(rows), args.output)
    return 0 if done else 1
