"""How the starter's design travels: it is trained with each acted corpus left out in turn, and scored on that one.

The frozen encoder hears each clip and its augmented copies once, and only the heads are fitted anew for each corpus.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from starter_quality import read
from tqdm import tqdm

from valtiming.data_builders.schema import EMOTIONS, column
from valtiming.inference.backends import load_torch_model
from valtiming.inference.store import find_model
from valtiming.train.data.augment import augment
from valtiming.train.engine.emotion_head import decide_by_emotion, fit_head
from valtiming.train.evaluation.emotions import accuracies
from valtiming.train.recipes.loading import load_recipe


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", metavar="FOLDER", type=Path, help="from starter_data.py")
    parser.add_argument("--model")
    args = parser.parse_args()
    model, settings = load_torch_model(find_model(args.model)).eval(), load_recipe("starter").distil
    rng = np.random.default_rng(0)

    def pooled(clips: list[np.ndarray], altered: bool = False) -> torch.Tensor:
        heard = (model.hearing.crop(clip) for clip in tqdm(clips, leave=False, disable=None))
        heard = (model.hearing.crop(augment(clip, settings.augment, rng)) if altered else clip for clip in heard)
        return torch.cat([model.pool(model.encode([torch.from_numpy(clip)]))[0] for clip in heard])

    parts = [read(args.tables / table, "train") for table in ("acted.csv", "calm.csv")]
    rows, clips = ([item for part in parts for item in part[side]] for side in (0, 1))
    features = torch.stack([pooled(clips, copy > 0) for copy in range(1 + settings.emotion_copies)])
    targets = torch.eye(len(EMOTIONS))[column(rows, "emotion")]
    held = [read(args.tables / "acted.csv", split) for split in ("validation", "test")]
    every_row = [*rows, *(row for part in held for row in part[0])]
    clean = torch.cat([features[0], *(pooled(part[1]) for part in held)])
    corpora = np.array([Path(row.audio).parents[1].name for row in every_row])
    labels, emotions = (np.array(column(every_row, name)) for name in ("label", "emotion"))

    results = []
    for corpus in ("ravdess", "nemo", "emodb", "korean"):
        kept = ~np.char.startswith(corpora[: len(rows)], corpus)  # korean_plain goes with korean
        torch.manual_seed(0)
        fit_head(model, features[:, kept], targets[kept])
        decide_by_emotion(model, features[:, kept].flatten(0, 1), settings.emotion_rates)
        left_out = corpora == corpus
        scores = model.classifier(model.branches["compact"](clean[left_out])).diff()[:, 0]
        named = accuracies(emotions[left_out], model.emotion_head(clean[left_out]).argmax(1).numpy())
        results.append([roc_auc_score(labels[left_out], scores), named["unweighted_accuracy"]])
        print(f"{corpus} left out: distress AUC {results[-1][0]:.3f}, emotion UA {results[-1][1]:.3f}", flush=True)
    print("mean: distress AUC {:.3f}, emotion UA {:.3f}".format(*np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
