"""Agreement beyond chance on yes-or-no labels: Cohen's kappa for two people, and Fleiss's for more."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

DRAWS = 4000
PRIOR_ROWS = 2.0  # spread over every way to answer, so that ten rows of full agreement do not read as certainty


@dataclass(frozen=True)
class Kappa:
    method: str
    value: float | None  # None if only one label was ever given
    interval: tuple[float, float] | None  # 95%


def kappa(ratings: Sequence[Sequence[int | None]]) -> Kappa:
    """`ratings` has a row for each utterance and a column for each person: 0, 1 or None, and at least two labels a row.

    The interval is a Bayesian bootstrap over the rows.
    """
    table = np.array(ratings, dtype=float)
    people = table.shape[1]
    method, formula = ("Cohen", _cohen) if people == 2 else ("Fleiss", _fleiss)
    if np.nanmin(table) == np.nanmax(table):
        return Kappa(method, None, None)
    if people == 2:
        rows, ways = table, np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    else:  # who said what does not count, only how many answered and how many said yes
        rows = np.stack([np.isfinite(table).sum(axis=1), np.nansum(table, axis=1)], axis=1)
        ways = np.array([[people, yes] for yes in range(people + 1)])
    patterns, counts = np.unique(rows, axis=0, return_counts=True)
    value = float(formula(patterns, counts / counts.sum()))
    weights = np.random.default_rng(0).dirichlet([*counts, *[PRIOR_ROWS / len(ways)] * len(ways)], DRAWS)
    low, high = np.quantile(formula(np.concatenate([patterns, ways]), weights), [0.025, 0.975])
    return Kappa(method, value, (min(float(low), value), max(float(high), value)))


def _cohen(patterns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    first, second = (weights @ labels for labels in patterns.T)
    return _beyond(weights @ (patterns[:, 0] == patterns[:, 1]), first * second + (1 - first) * (1 - second))


def _fleiss(patterns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    answered, yes = patterns.T
    agreeing_pairs = 1 - 2 * yes * (answered - yes) / (answered * (answered - 1))
    share = weights @ (yes / answered)
    return _beyond(weights @ agreeing_pairs, share**2 + (1 - share) ** 2)


def _beyond(observed: np.ndarray, chance: np.ndarray) -> np.ndarray:
    return (observed - chance) / (1 - chance)
