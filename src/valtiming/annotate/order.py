"""The order of `--model`: the training rows that teach the most come first, and held-out rows are drawn at random."""

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from valtiming.data_builders.schema import LABELS, Row

POOL = 2000  # unanswered training rows that the model hears at one sitting; each step costs its square
COMPONENTS, WHITENING, SHARPNESS, NOISE = 128, 0.25, 2.0, 1.0  # chosen on the stand-in data, without its test split

Answers = Sequence[str | None]


def most_informative(embeddings: np.ndarray, known: int = 0) -> Iterator[int]:
    """Every index: the `known` first ones, then always the one whose label would tell the most about all the others.

    This is transductive experimental design: each step takes the row that most lowers a Gaussian process's variance
    over the pool. It prefers typical utterances that are unlike those already heard, and needs no labels. Taking those
    that the model is least sure of does worse than a random order, since they are the ambiguous ones.
    """
    covariance = _similarities(embeddings)
    left = np.ones(len(embeddings), bool)
    for step in range(len(embeddings)):
        index = step
        if step >= known:
            gains = np.einsum("ij,ij->i", covariance, covariance) / (NOISE + covariance.diagonal())
            index = int(np.where(left, gains, -1).argmax())
        left[index] = False
        yield index
        covariance -= np.outer(covariance[index] / (NOISE + covariance[index, index]), covariance[index])


def _similarities(embeddings: np.ndarray) -> np.ndarray:
    """Partly whitened, or the few directions that the model's own answer lies along would hide all else."""
    deviation = embeddings.std(axis=0)
    standard = (embeddings - embeddings.mean(axis=0)) / (deviation + 0.1 * deviation.mean() + 1e-9)
    left, strengths, _ = np.linalg.svd(standard, full_matrices=False)
    points = (left * strengths ** (1 - 2 * WHITENING))[:, :COMPONENTS].astype(np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True) + 1e-9
    return np.exp(SHARPNESS * (points @ points.T - 1))


class InformativeOrder:
    """Chooses the next unanswered row. Held-out rows keep their places in one random shuffle of the whole sheet."""

    def __init__(
        self, rows: Sequence[Row], answers: Answers, embed: Callable[[list[int], list[int]], dict[int, np.ndarray]]
    ) -> None:
        """`embed(pool, others)` gives the pool's embeddings. `others` are the held-out rows that come as early."""
        shuffled = np.random.default_rng(0).permutation(len(rows)).tolist()
        training = [index for index in shuffled if rows[index].split == "train"]
        known = [index for index in training if answers[index] in LABELS][: POOL // 2]
        pool = [index for index in training if answers[index] is None][:POOL]
        early = shuffled[: shuffled.index(pool[-1]) + 1] if len(pool) == POOL else shuffled
        found = embed([*known, *pool], [i for i in early if rows[i].split != "train" and answers[i] is None])
        heard = [index for index in (*known, *pool) if index in found]
        ranks = most_informative(np.stack([found[i] for i in heard]), len(found.keys() & known)) if heard else ()
        best = chain((heard[rank] for rank in ranks), (index for index in training if index not in found))
        self._coming = (next(best) if rows[index].split == "train" else index for index in shuffled)
        self._order: list[int] = []
        self._lock = threading.Lock()

    def __call__(self, answers: Answers, after: int) -> int | None:
        with self._lock:
            first = self._order.index(after) + 1 if after in self._order else 0
            for place in range(first, first + len(answers)):
                while len(self._order) <= place % len(answers):
                    self._order.append(next(self._coming))
                if answers[index := self._order[place % len(answers)]] is None:
                    return index
        return None
