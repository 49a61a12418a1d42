"""95% intervals and the paired test, by resampling whole pairs or speakers where there are enough of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from valtiming.train.evaluation.metrics import Floats, defined

RESAMPLES = 2000
MIN_CLUSTERS = 5
_TAIL = 0.025
_WEIGHTS_AT_ONCE = 640_000

Interval = tuple[float, float]
Test = dict[str, Any]  # `difference`, `interval` and `p_value`
Statistic = Callable[[Floats], dict[str, Floats]]  # row weights (weightings, rows) -> one value a weighting


class Bootstrap:
    """Draws the same resamples on every call, so results repeat and two systems meet the same draws.

    `clusterings` maps a unit's name to each row's value, coarsest first. The first with enough distinct values is
    resampled; failing all, the rows are, under the name `row_unit`. A row with no value is a cluster of its own.
    """

    def __init__(self, rows: int, clusterings: Mapping[str, Sequence[str | None]], row_unit: str) -> None:
        self.unit, self._cluster = row_unit, np.arange(rows)
        for unit, values in clusterings.items():
            numbers: dict[str | int, int] = {}
            cluster = [numbers.setdefault(value or row, len(numbers)) for row, value in enumerate(values)]
            if any(values) and len(numbers) >= MIN_CLUSTERS:
                self.unit, self._cluster = unit, np.array(cluster)
                break
        self.count = int(self._cluster.max()) + 1
        self._draws: dict[Statistic, dict[str, Floats]] = {}

    def resample(self, *statistics: Statistic) -> None:
        """Compute these on every resample, and keep the results. Several at once share the cost of drawing."""
        batches: dict[Statistic, list[dict[str, Floats]]] = {new: [] for new in statistics if new not in self._draws}
        for weights in self._weightings() if batches else ():
            for statistic, results in batches.items():
                results.append(statistic(weights))
        for statistic, results in batches.items():
            self._draws[statistic] = {name: np.concatenate([part[name] for part in results]) for name in results[0]}

    def estimate(self, *seeds: Statistic) -> tuple[dict[str, float | None], dict[str, Interval | None]]:
        """Each value on the rows as they are, averaged over `seeds`, and its interval; None with too few units.

        Plain percentiles are too narrow for a few speakers, so they are moved outward to match Student's t.
        """
        freedom = max(self.count - 1, 1)
        tail = ndtr(-stdtrit(freedom, 1 - _TAIL) * np.sqrt(self.count / freedom))
        values: dict[str, float | None] = {}
        intervals: dict[str, Interval | None] = {}
        for name, draws in self._stacked(seeds).items():
            mean = draws.mean(axis=0)
            values[name], intervals[name] = defined(mean[0]), None
            if values[name] is not None and self.count >= MIN_CLUSTERS:
                low, high = np.nanquantile(mean[1:], [tail, 1 - tail])
                intervals[name] = (float(min(low, mean[0])), float(max(high, mean[0])))
        return values, intervals

    def paired_test(
        self, first: Sequence[Statistic], second: Sequence[Statistic], *, seeded: bool = True
    ) -> dict[str, Test | None]:
        """For each value, the mean of `first`'s seeds minus that of `second`'s, with a two-sided t-test.

        The variance is that of the resamples plus that of the seeds, with Satterthwaite's degrees of freedom. A
        system with one seed is taken to vary as the other does, unless `second` is not `seeded`, as a baseline is not.
        """
        self.resample(*first, *second)
        tests: dict[str, Test | None] = {}
        for (name, own), other in zip(self._stacked(first).items(), self._stacked(second).values(), strict=True):
            gaps = own.mean(axis=0) - other.mean(axis=0)
            if np.isnan(gaps[0]) or self.count < MIN_CLUSTERS:
                tests[name] = None
                continue
            variance = max(np.nanvar(gaps[1:]) * self.count / (self.count - 1), 1e-24)
            doubt = variance**2 / (self.count - 1)
            for draws, rival in ((own, other), (other, own)):
                if (seeds := len(draws)) > 1:
                    between = draws[:, 0].var(ddof=1) * (1 / seeds + (seeded and len(rival) == 1))
                    variance, doubt = variance + between, doubt + between**2 / (seeds - 1)
            gap, error, freedom = float(gaps[0]), np.sqrt(variance), variance**2 / doubt
            reach = float(stdtrit(freedom, 1 - _TAIL) * error)
            p = float(2 * stdtr(freedom, -abs(gap) / error))
            tests[name] = {"difference": gap, "interval": (gap - reach, gap + reach), "p_value": p}
        return tests

    def _stacked(self, seeds: Sequence[Statistic]) -> dict[str, Floats]:
        """(seeds, 1 + resamples) for each value. The first column is on the rows as they are."""
        self.resample(*seeds)
        return {name: np.stack([self._draws[seed][name] for seed in seeds]) for name in self._draws[seeds[0]]}

    def _weightings(self) -> Iterator[np.ndarray]:
        """The rows as they are, and then the resamples, in small batches. float32 holds their counts exactly."""
        rng, rows = np.random.default_rng(0), len(self._cluster)
        yield np.ones((1, rows))
        step = max(_WEIGHTS_AT_ONCE // rows, 1)
        for done in range(0, RESAMPLES if self.count >= MIN_CLUSTERS else 0, step):
            picks = rng.integers(self.count, size=(min(step, RESAMPLES - done), self.count))
            times_drawn = np.array([np.bincount(pick, minlength=self.count) for pick in picks], np.float32)
            yield times_drawn.T.take(self._cluster, axis=0).T  # laid out as `Scorer` reads it


def correct_for_many(tests: Sequence[Test | None]) -> None:
    """Holm's correction, in place, so that the chance of any false finding among `tests` stays under the level."""
    family, highest = [test for test in tests if test], 0.0
    for test in family:
        test.setdefault("uncorrected_p_value", test["p_value"])
    for rank, test in enumerate(sorted(family, key=lambda test: test["uncorrected_p_value"])):
        test["p_value"] = highest = max(highest, min(test["uncorrected_p_value"] * (len(family) - rank), 1.0))


def at_least_wilson(interval: Interval | None, successes: float, trials: float) -> Interval | None:
    """Widen a proportion's interval to Wilson's. Resampling alone would call 6 right out of 6 a certainty."""
    if interval is None or not trials:
        return interval
    z = float(ndtri(1 - _TAIL))
    centre = (successes + z**2 / 2) / (trials + z**2)
    half = z * (successes * (trials - successes) / trials + z**2 / 4) ** 0.5 / (trials + z**2)
    return max(min(interval[0], centre - half), 0.0), min(max(interval[1], centre + half), 1.0)
