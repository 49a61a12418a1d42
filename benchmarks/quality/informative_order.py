"""Whether an order chosen by a model saves labels, on acted emotion. It is no validation-timing figure.

Each seed draws a pool, and labels it in that order or at random. A logistic regression on the model's frozen
encoder, which is a cheap form of training a new head, then learns from those labels alone. DATA are folders whose
metadata has `emotion` and `split`. The starter was trained on the train split, so a pool of validation speakers is
simulated too.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

from valtiming.audio import load_audio
from valtiming.audio.channels import mono
from valtiming.data_builders.corpus import raise_problems, read_corpus
from valtiming.data_builders.schema import EMOTIONS
from valtiming.inference import store
from valtiming.inference.backends import load_torch_model

TASKS = {"distress": ("anger", "disgust", "fear", "sadness"), "any emotion": tuple(set(EMOTIONS) - {"neutral"})}
SEEDS, DRAWS = 5, 10  # random orders for each seed
SHARE = 0.85  # of the split, in each seed's pool
SIZES, TARGET = (100, 150, 200, 250, 300, 350, 400), 400
POOL = 2000  # at most; each step costs its square
COMPONENTS, WHITENING, SHARPNESS, NOISE = 128, 0.25, 2.0, 1.0  # chosen on the stand-in data, without its test split


def most_informative(embeddings: np.ndarray) -> Iterator[int]:
    """Every index: always the one whose label would tell the most about all the others.

    This is transductive experimental design: each step takes the row that most lowers a Gaussian process's variance
    over the pool. It prefers typical utterances that are unlike those already heard, and needs no labels. Taking those
    that the model is least sure of does worse than a random order, since they are the ambiguous ones.
    """
    covariance = _similarities(embeddings)
    left = np.ones(len(embeddings), bool)
    while left.any():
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


@torch.no_grad()
def hear(folders: list[Path], name: str | None) -> dict[str, np.ndarray]:
    corpus = read_corpus("folder", folders, require=["emotion"])
    raise_problems(corpus.problems)
    model = load_torch_model(store.find_model(name))
    embeddings, features = [], []
    for row in tqdm(corpus.rows, disable=None):
        sums = model.encode([torch.from_numpy(model.hearing.crop(mono(load_audio(row.audio))))])
        embeddings.append(model.read(sums).embedding[0].numpy())
        features.append(torch.cat(model.pool(sums), dim=1)[0].numpy())
    return {
        "embeddings": np.stack(embeddings),
        "features": np.stack(features),
        "emotions": np.array([EMOTIONS[row.emotion] for row in corpus.rows]),
        "splits": np.array([row.split for row in corpus.rows]),
    }


def simulate(heard: dict[str, np.ndarray], pool_split: str, scored_split: str) -> None:
    rows, scored = (np.flatnonzero(heard["splits"] == split) for split in (pool_split, scored_split))
    features = heard["features"] - heard["features"][rows].mean(axis=0)
    features /= np.sqrt(np.square(features[rows]).sum(axis=1).mean())
    rngs = [np.random.default_rng(seed) for seed in range(SEEDS)]
    pools = [rng.permutation(rows)[: min(POOL, round(SHARE * len(rows)))] for rng in rngs]
    orders = [pool[list(islice(most_informative(heard["embeddings"][pool]), max(SIZES)))] for pool in pools]
    shuffles = [rng.permutation(pool) for rng, pool in zip(rngs, pools, strict=True) for _ in range(DRAWS)]

    def aucs(labels: np.ndarray, picks: list[np.ndarray], size: int) -> np.ndarray:
        learners = (LogisticRegression(C=30).fit(features[pick[:size]], labels[pick[:size]]) for pick in picks)
        return np.array([roc_auc_score(labels[scored], one.decision_function(features[scored])) for one in learners])

    for task, emotions in TASKS.items():
        labels = np.isin(heard["emotions"], emotions)
        print(f"\n{task}: pools of {len(pools[0]):,} {pool_split} clips, scored on {len(scored)} {scored_split} clips")
        informative = {size: aucs(labels, orders, size) for size in SIZES}
        random = {size: aucs(labels, shuffles, size) for size in (250, TARGET)}
        for name, found in (("informative", informative), ("random", random)):
            print(
                f"  {name}:", ", ".join(f"{n}: {auc.mean():.3f} (sd {auc.std(ddof=1):.3f})" for n, auc in found.items())
            )
        enough = next((size for size in SIZES if informative[size].mean() >= random[TARGET].mean()), "more")
        print(f"  labels needed to reach the AUC of {TARGET} random ones: {enough}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", nargs="+", type=Path)
    parser.add_argument("--model", help="default: the starter")
    parser.add_argument("--score", choices=["validation", "test"], default="test", help="tune on validation only")
    parser.add_argument("--cache", metavar="NPZ", type=Path, help="keeps what the model heard; one for each model")
    args = parser.parse_args()
    if args.cache and args.cache.exists():
        heard = dict(np.load(args.cache))
    else:
        heard = hear(args.data, args.model)
        if args.cache:
            np.savez(args.cache, **heard)
    for pool_split in ("train", "validation"):
        if pool_split != args.score:
            simulate(heard, pool_split, args.score)


if __name__ == "__main__":
    main()
