"""Several runs on one training of stages 1 and 2."""

from pathlib import Path

from valtiming.train.recipes.settings import STAGES, Recipe
from valtiming.train.runs.folder import claim, lend
from valtiming.train.runs.run import Metrics, run_recipe


def run_borrowing(recipe: Recipe, output: Path, shared: Path) -> Metrics:
    """Train the encoders in the run `shared`, unless they are there, and the later stages in `output`."""
    own = [name for name in STAGES[2:] if recipe.stage(name).enabled]
    if "distil" in own and not recipe.needs("distil"):
        own = ["distil"]
    if needs := recipe.needs("timing") if "timing" in own else []:
        run_recipe(recipe, shared, needs)
        claim(output)
        for repeat in shared.glob(f"**/{needs[0]}/metrics.json"):  # one for each seed and fold
            lend(repeat.parents[1], output / repeat.parents[1].relative_to(shared))
    return run_recipe(recipe, output, own)
