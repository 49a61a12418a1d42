"""`tuned` beside `paper`, with the same backbone, depth, data and epochs, over three seeds.

The paper's warm-up keeps its share of the run, it is validated every epoch, and its threshold is tuned too.
Further arguments are recipe overrides for both, such as score_test=false while choosing settings.
"""

import argparse
import logging
from pathlib import Path

from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.run import run_recipe

BOTH = [
    "seeds=[1,2,3]",
    "data={corpus: folder, label_column: emotional, sample: 360}",
    "paralinguistic.data.sample=96",
    "encoder={backbone: openai/whisper-tiny, layers: 2}",
    "trainer={num_train_epochs: 3, eval_strategy: epoch, eval_steps: null, logging_steps: 1000}",
]
FAIR_TO_THE_PAPER = ["timing.trainer.warmup_steps=0.12", "timing.calibrate=true", "timing.threshold=auto"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", metavar="CORPUS", nargs="+", help="folders with `emotion` and `emotional` columns")
    parser.add_argument("--output", type=Path, required=True)
    args, overrides = parser.parse_known_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("valtiming").setLevel(logging.INFO)
    errors = {}
    for name, own in (("tuned", []), ("paper", FAIR_TO_THE_PAPER)):
        recipe = load_recipe(name, [*BOTH, f"data.dir={args.corpora}", *own, *overrides])
        result = run_recipe(recipe, args.output / name)
        split = "test" if recipe.score_test else "validation"
        for stage, key in (("emotion", "unweighted_accuracy"), ("timing", "roc_auc"), ("timing", "macro_f1")):
            found = result[stage][split][key]
            print(
                f"{name}, {split}, {stage} {key}: {found['mean']:.4f} from",
                *(f"{v:.4f}" for v in found["values"]),
                flush=True,
            )
        errors[name] = 1 - result["timing"][split]["macro_f1"]["mean"]
    print(f"tuned makes {1 - errors['tuned'] / errors['paper']:.1%} less error")


if __name__ == "__main__":
    main()
