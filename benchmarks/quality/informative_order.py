"""How many labels `valtiming annotate --model` saves, simulated on acted emotion. It is no validation-timing figure.

Each seed draws a pool, and labels it in the page's order or at random. A logistic regression on the model's frozen
encoder, which is a cheap form of training a new head, then learns from those labels alone. DATA are folders whose
metadata has `emotion` and `split`. The starter was trained on the train split, so a pool of validation speakers is
simulated too.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

import valtiming
from valtiming.annotate.order import POOL, most_informative
from valtiming.audio.channels import mono
from valtiming.audio.decoding import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.data_builders.corpus import raise_problems, read_corpus
from valtiming.data_builders.schema import EMOTIONS
from valtiming.inference import store
from valtiming.inference.backends import load_torch_model

TASKS = {"distress": ("anger", "disgust", "fear", "sadness"), "any emotion": tuple(set(EMOTIONS) - {"neutral"})}
SEEDS, DRAWS = 5, 10  # random orders for each seed
SHARE = 0.85  # of the split, in each seed's pool
SIZES, TARGET = (100, 150, 200, 250, 300, 350, 400), 400


@torch.no_grad()
def hear(folders: list[Path], name: str | None) -> dict[str, np.ndarray]:
    corpus = read_corpus("folder", folders, require=["emotion"])
    raise_problems(corpus.problems)
    detector, model = valtiming.load(name), load_torch_model(store.find_model(name))
    embeddings, features = [], []
    for row in tqdm(corpus.rows, disable=None):
        clip = mono(load_audio(row.audio))
        embeddings.append(detector.analyze(clip, SAMPLE_RATE).embedding)
        sums = model.encode([torch.from_numpy(model.hearing.crop(clip))])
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
