"""95% intervals and the paired test, by resampling whole pairs or speakers where there are enough of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from valtiming.train.evaluation.metrics import Floats, defined

RESAMPLES = 2000
MIN_CLUSTERS = 5
_TAIL = 0.025
_WEIGHTS_AT_ONCE = 640_000

Interval = tuple[float, float]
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

    def estimate(self, statistic: Statistic) -> tuple[dict[str, float | None], dict[str, Interval | None]]:
        """Each value on the rows as they are, and its interval; None with too few units to resample.

        Plain percentiles are too narrow for a few speakers, so they are moved outward to match Student's t.
        """
        self.resample(statistic)
        values, draws = _value_and_draws(self._draws[statistic])
        tail = ndtr(-self._reach())
        intervals: dict[str, Interval | None] = dict.fromkeys(values)
        for name, value in values.items():
            if value is not None and self.count >= MIN_CLUSTERS:
                low, high = np.quantile(draws[name], [tail, 1 - tail])
                intervals[name] = (min(float(low), value), max(float(high), value))
        return values, intervals

    def paired_test(self, first: Statistic, second: Statistic) -> dict[str, dict[str, object] | None]:
        """For each value, `first` minus `second`, with its interval and the two-sided p of a t-test on that."""
        self.resample(first, second)
        others = self._draws[second]
        values, draws = _value_and_draws({name: own - others[name] for name, own in self._draws[first].items()})
        tests: dict[str, dict[str, object] | None] = dict.fromkeys(values)
        for name, value in values.items():
            if value is not None and self.count >= MIN_CLUSTERS:
                spread = max(float(draws[name].std()), 1e-12)
                t = abs(value) / (spread * np.sqrt(self.count / (self.count - 1)))
                tests[name] = {
                    "difference": value,
                    "interval": (value - self._reach() * spread, value + self._reach() * spread),
                    "p_value": float(2 * stdtr(self.count - 1, -t)),
                }
        return tests

    def _reach(self) -> float:
        """Half of the interval's width, in bootstrap standard deviations."""
        freedom = max(self.count - 1, 1)
        return float(stdtrit(freedom, 1 - _TAIL) * np.sqrt(self.count / freedom))

    def _weightings(self) -> Iterator[np.ndarray]:
        """The rows as they are, and then the resamples, in small batches. float32 holds their counts exactly."""
        rng, rows = np.random.default_rng(0), len(self._cluster)
        yield np.ones((1, rows))
        step = max(_WEIGHTS_AT_ONCE // rows, 1)
        for done in range(0, RESAMPLES if self.count >= MIN_CLUSTERS else 0, step):
            picks = rng.integers(self.count, size=(min(step, RESAMPLES - done), self.count))
            times_drawn = np.array([np.bincount(pick, minlength=self.count) for pick in picks], np.float32)
            yield times_drawn.T.take(self._cluster, axis=0).T  # laid out as `Scorer` reads it


def _value_and_draws(results: Mapping[str, Floats]) -> tuple[dict[str, float | None], dict[str, Floats]]:
    values = {name: defined(result[0]) for name, result in results.items()}
    return values, {name: result[1:][~np.isnan(result[1:])] for name, result in results.items()}


def at_least_wilson(interval: Interval | None, successes: int, trials: int) -> Interval | None:
    """Widen a proportion's interval to Wilson's. Resampling alone would call 6 right out of 6 a certainty."""
    if interval is None or not trials:
        return interval
    z = float(ndtri(1 - _TAIL))
    centre = (successes + z**2 / 2) / (trials + z**2)
    half = z * (successes * (trials - successes) / trials + z**2 / 4) ** 0.5 / (trials + z**2)
    return max(min(interval[0], centre - half), 0.0), min(max(interval[1], centre + half), 1.0)
