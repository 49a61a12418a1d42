"""Sharing a run's preparation between its processes."""

from collections.abc import Callable, Sequence
from typing import Any

from tqdm import tqdm

from valtiming.errors import ValTimingError


def map_across_processes(function: Callable[[Any], Any], items: Sequence[Any], description: str = "") -> list[Any]:
    """Every process must call it. Each gets all the results, or raises the first error that any of them met."""
    from accelerate import PartialState
    from accelerate.utils import gather_object

    state, results = PartialState(), []
    try:
        for index in progress(range(state.process_index, len(items), state.num_processes), description):
            results.append((index, function(items[index])))
    except (ValTimingError, OSError) as error:
        results.append((-1, error))
    results = sorted(gather_object(results), key=lambda result: result[0])
    if results and results[0][0] < 0:
        raise results[0][1]
    return [value for _, value in results]


def on_main_process(function: Callable[[], Any]) -> Any:
    """The other processes wait, and get its result too."""
    return map_across_processes(lambda _: function(), [None])[0]


def progress(items: Any, description: str) -> Any:
    from accelerate import PartialState

    hidden = None if description and PartialState().is_main_process else True
    return tqdm(items, description, leave=False, delay=1, disable=hidden)
