"""How often `evaluate` calls two simulated recipes different at p < 0.05, on 200 test rows.

python benchmarks/quality/significance.py
"""

import numpy as np
from scipy.special import expit, ndtri

from valtiming.train.evaluation.intervals import Bootstrap
from valtiming.train.evaluation.metrics import Scorer

ROWS, POSITIVE_SHARE, AUC = 200, 0.35, 0.7
# The shares of a model's error that the row, the recipe and the seed each cause.
ERROR_SHARES = np.array([0.55, 0.25, 0.2])


def share_called_different(gap: float, seed_spread: float, pairs: int, seeds: int = 3) -> dict[str, float]:
    """One recipe's true ROC-AUC is `gap` above the other's, and each seed's deviates by `seed_spread`."""
    rng, found = np.random.default_rng(0), []
    for _ in range(pairs):
        labels, by_row = rng.random(ROWS) < POSITIVE_SHARE, rng.normal(size=ROWS)
        recipes = []
        for auc in (AUC + gap, AUC):
            by_recipe, models = rng.normal(size=ROWS), []
            for _ in range(seeds):
                separation = np.sqrt(2) * ndtri(min(rng.normal(auc, seed_spread), 0.999))
                error = np.sqrt(ERROR_SHARES) @ [by_row, by_recipe, rng.normal(size=ROWS)]
                probabilities = expit(separation * (labels - 0.5) + error)
                models.append(Scorer(labels, probabilities, probabilities >= 0.5))
            recipes.append(models)
        found.append(Bootstrap(ROWS, {}, "utterances").paired_test(*recipes))
    return {
        key: float(np.mean([test["p_value"] < 0.05 for tests in found if (test := tests[key])]))
        for key in ("roc_auc", "macro_f1")
    }


if __name__ == "__main__":
    for gap, seeds in ((0, 3), (0, 1), (0.1, 3)):
        for spread in (0.02, 0.05):
            shares = share_called_different(gap, spread, 200, seeds)
            print(f"gap {gap}, {seeds} seed(s) that deviate by {spread}: {shares}", flush=True)
