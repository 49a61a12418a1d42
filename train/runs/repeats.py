"""The mean and deviation of a run's scores over its seeds and folds."""

from statistics import mean, stdev
from typing import Any

Metrics = dict[str, Any]


def over_repeats(results: list[Metrics]) -> Metrics:
    def spread(values: list[float]) -> Metrics:
        return {"mean": mean(values), "deviation": stdev(values) if len(values) > 1 else None, "values": values}

    return {
        name: {
            split: {
                key: spread(values)
                for key in metrics[split]
                if (
                    values := [
                        v for result in results if (v := result.get(name, {}).get(split, {}).get(key)) is not None
                    ]
                )
            }
            for split in ("validation", "test")
            if split in metrics
        }
        for name, metrics in results[0].items()
    }
