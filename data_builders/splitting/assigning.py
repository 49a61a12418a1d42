"""The one splitter: group-disjoint, stratified, seeded, and the same whatever the order of the rows."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from valtiming.data_builders.schema import SPLITS
from valtiming.errors import ValTimingError

TOLERANCE = 0.005  # a share this close to its target is good enough, which leaves the seed room to choose
MAX_CLASSES = 30  # rarer classes than these are balanced as one
ALONE, BUNDLES = 40, 60  # the solver places the largest groups one by one, and the others in this many bundles
NODE_LIMIT = 100  # unlike a time limit, it gives the same answer on a busy machine


class TooFewGroups(ValTimingError):
    """There are more parts to fill than groups to fill them with."""


def checked_ratios(ratios: Sequence[float]) -> list[float]:
    """Shares of train, validation and test that sum to 1. Two numbers mean that there is no test split."""
    if len(ratios) not in (2, 3) or not all(0 <= ratio < math.inf for ratio in ratios) or not sum(ratios):
        raise ValTimingError(f"ratios are the shares of {', '.join(SPLITS)}, such as 0.7 0.15 0.15, not {ratios}")
    return [ratio / sum(ratios) for ratio in (*ratios, 0)[:3]]


def assign_splits(
    groups: Sequence[str],
    labels: Sequence[Hashable],
    ratios: Sequence[float],
    seed: int = 42,
    given: Sequence[str | None] | None = None,
) -> list[str]:
    """Each row's split. A row keeps the split that it is `given`, and the rest of its group follows it."""
    given = given or [None] * len(groups)
    ranked = sorted(((group, SPLITS.index(split)) for group, split in zip(groups, given, strict=True) if split))
    parts = _assign(groups, labels, checked_ratios(ratios), seed, dict(reversed(ranked)))
    return [split or SPLITS[part] for split, part in zip(given, parts, strict=True)]


def assign_folds(groups: Sequence[str], labels: Sequence[Hashable], k: int, seed: int = 42) -> list[int]:
    """Each row's fold, from 0 to k - 1, for cross-validation."""
    if k < 2:
        raise ValTimingError(f"cross-validation needs at least 2 folds, not {k}")
    return _assign(groups, labels, [1 / k] * k, seed, {})


def _assign(
    groups: Sequence[str], labels: Sequence[Hashable], shares: list[float], seed: int, fixed: dict[str, int]
) -> list[int]:
    classes = Counter(map(repr, labels))
    ranks = {name: min(rank, MAX_CLASSES) for rank, name in enumerate(sorted(classes, key=lambda c: (-classes[c], c)))}
    counts: dict[str, NDArray] = defaultdict(lambda: np.zeros(min(len(ranks), MAX_CLASSES + 1)))
    for (group, label), count in Counter(zip(groups, map(repr, labels), strict=True)).items():
        counts[group][ranks[label]] += count
    free = [group for group in counts if group not in fixed]
    parts = [part for part, share in enumerate(shares) if share]
    if not fixed and len(free) < len(parts):
        named = ", ".join(sorted(map(str, free))[:5])
        raise TooFewGroups(
            f"{len(parts)} parts need at least {len(parts)} groups that share no speaker, "
            f"but there {'is' if len(free) == 1 else 'are'} only {len(free)} ({named})"
        )
    placed = dict(fixed)
    if free:
        held = np.zeros((len(shares), len(counts[free[0]])))
        for group, part in fixed.items():
            held[part] += counts[group]
        bundles = _bundles(free, counts, seed, max(BUNDLES, len(parts)))
        sizes = np.array([np.sum([counts[group] for group in bundle], axis=0) for bundle in bundles])
        choices = _solve(sizes, held[parts], np.array(shares)[parts], seed)
        placed |= {group: parts[choice] for bundle, choice in zip(bundles, choices, strict=True) for group in bundle}
    return [placed[group] for group in groups]


def _bundles(groups: list[str], counts: dict[str, NDArray], seed: int, limit: int) -> list[list[str]]:
    """Keep the solver's problem small. Small groups are dealt out like cards, so that the bundles come out alike."""
    shuffled = sorted(groups, key=lambda group: hashlib.sha256(f"{seed}:{group}".encode(errors="replace")).digest())
    if len(groups) <= ALONE + limit:
        return [[group] for group in shuffled]
    by_size = sorted(shuffled, key=lambda group: -counts[group].sum())
    small = sorted(by_size[ALONE:], key=lambda group: (counts[group].argmax(), -counts[group].sum()))
    return [[group] for group in by_size[:ALONE]] + [small[first::limit] for first in range(limit)]


def _solve(sizes: NDArray, held: NDArray, shares: NDArray, seed: int) -> list[int]:
    """Choose a part for each bundle, as a mixed-integer programme.

    `sizes` is (bundles, classes) and `held` is (parts, classes): the rows that each part has already. The unknowns
    are a 0/1 choice for each part and bundle, and a slack for each aim, which costs as much as the aim is missed by.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    (bundles, classes), parts = sizes.shape, len(shares)
    if parts == 1:
        return [0] * bundles
    totals = sizes.sum(0) + held.sum(0)
    total = totals.sum()
    aims: list[tuple[NDArray, float, float]] = []  # row @ choices + slack >= bound, and the cost of the slack

    def at_least(part: int, weights: NDArray, bound: float, cost: float) -> None:
        """Aim for: the part's rows in each class @ weights >= bound."""
        row = np.zeros((parts, bundles))
        row[part] = sizes @ weights
        aims.append((row.ravel(), bound - held[part] @ weights, cost))

    everything = np.ones(classes)
    for part, share in enumerate(shares):
        at_least(part, everything, 1, cost=1000)  # no part is empty
        for sign in (1, -1):
            at_least(part, sign * everything / total, sign * share - TOLERANCE, cost=4)
        for one, count in zip(np.eye(classes), totals, strict=True):
            # Every class is in every part, and above all in the largest, which trains.
            at_least(part, one, 1, cost=(4 if part == shares.argmax() else 1) * 2 / classes)
            for sign in (1, -1):
                at_least(part, sign * (one - count / total) / (share * total), -TOLERANCE, cost=1)

    rows, bounds, costs = map(np.array, zip(*aims, strict=True))
    choices, slacks = parts * bundles, len(aims)
    # The seed's small costs pick among good answers. They sum to less than the gap, so no time goes on proving them.
    gap = 1e-3
    nudges = np.random.default_rng(abs(seed)).random(choices) * gap / bundles
    one_part_each = np.hstack([np.tile(np.eye(bundles), parts), np.zeros((bundles, slacks + 1))])
    result = milp(
        np.concatenate([nudges, costs, [1]]),  # the last unknown is held at 1, which makes the gap absolute
        integrality=np.arange(choices + slacks + 1) < choices,
        bounds=Bounds([0] * (choices + slacks) + [1], [1] * choices + [np.inf] * slacks + [1]),
        constraints=[
            LinearConstraint(one_part_each, 1, 1),
            LinearConstraint(np.hstack([rows, np.eye(slacks), np.zeros((slacks, 1))]), bounds),
        ],
        options={"node_limit": NODE_LIMIT, "mip_rel_gap": gap},
    )
    if result.x is None:
        raise ValTimingError(f"the solver found no split ({result.message}); try another seed")
    return result.x[:choices].reshape(parts, bundles).argmax(0).tolist()
