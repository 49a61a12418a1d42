"""Trains the starter's voice, and prints how its design does on corpora and speakers that are left out.

TABLE is the voice.csv of voice_tables.py. The encoder is frozen, so its features are kept in FOLDER/features.pt.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from torch import Tensor
from tqdm import tqdm

from valtiming.data_builders.schema import EMOTIONS, Row
from valtiming.formats.tables import read_table
from valtiming.hub.rounding import round_weights
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.train.data.augment import augment
from valtiming.train.data.clips import read_clips
from valtiming.train.engine.backbones import load_encoder
from valtiming.train.engine.emotion_head import fit_head
from valtiming.train.evaluation.calibration import fit_calibration
from valtiming.train.recipes.loading import load_recipe

# The share of first replies in EmpatheticDialogues that the phrase list matches, by the speaker's feeling.
RATES = {"sadness": 0.30, "anger": 0.18, "fear": 0.14, "disgust": 0.11}
EMPHASIS = (1.0, 0.5, 0.3)  # of the mean, the deviation and the ending. The mean travels best
LINEAR_SHARE = 6.0  # a line does worse than the head on familiar corpora, and errs differently on others
SADNESS_FOUND = 0.68  # at the threshold, among speakers left out
TRAINING_NOISES = ("birds", "boat", "fireplace", "rain", "wind")
LEFT_OUT = ("ravdess", "nemo", "emodb", "korean")


def read(table: Path) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """The table's columns, and its clips."""
    rows = read_table(table).rows
    kinds = {"start": float, "end": float, "channel": int}
    spans = [{key: kind(row[key]) for key, kind in kinds.items() if row[key]} for row in rows]
    found = dict(read_clips(Row(row["file_name"], str(table), **span) for row, span in zip(rows, spans, strict=True)))
    columns = {key: np.array([row[key] for row in rows]) for key in ("corpus", "speaker", "split", "emotion")}
    return columns | {"label": np.isin(columns["emotion"], list(RATES))}, [found[index] for index in range(len(rows))]


def pooled(model: ValTimingModel, clips: list[np.ndarray], change: Callable[..., np.ndarray] = np.asarray) -> Tensor:
    parts = []
    for start in tqdm(range(0, len(clips), 32), leave=False, disable=None):
        batch = [torch.from_numpy(model.hearing.crop(change(clip))) for clip in clips[start : start + 32]]
        with torch.autocast("cpu", torch.bfloat16):
            sums = model.encode(batch)
        parts.append(model.emotion_features(sums))
    return torch.cat(parts)


def fit(model: Any, features: Tensor, columns: dict[str, np.ndarray], kept: np.ndarray) -> Callable[..., np.ndarray]:
    """Fit the emotion head, and make the classifier weigh its emotions by `RATES`. Returns the model's raw log-odds."""
    features, emotions, corpora = features[:, kept], columns["emotion"][kept], columns["corpus"][kept]
    branch = model.branches["compact"]
    emphasis = torch.tensor(EMPHASIS).repeat_interleave(branch.encoder.width).repeat(branch.encoder.depth)
    torch.manual_seed(0)
    fit_head(model, features, torch.eye(len(EMOTIONS))[list(map(EMOTIONS.index, emotions))], emphasis)
    rates = torch.tensor([RATES.get(name, 0) for name in EMOTIONS])
    hidden = model.emotion_head[:2](features[:4].flatten(0, 1))
    logits = model.emotion_head[2](hidden)
    readout = Ridge(0.01 * hidden.square().sum(0).mean().item())
    readout.fit(hidden, (logits + rates.log()).logsumexp(1) - logits[:, rates == 0].logsumexp(1))

    # The line passes whole through the projection, since gelu(x) - gelu(-x) = x. The gate passes only above zero.
    distress, gate = line(features, emphasis, emotions, corpora), not_speech(features[:6], corpora == "generated")
    first = model.emotion_head[0]
    units = torch.cat([torch.cat([first.weight, first.bias[:, None]], 1), torch.stack([distress, -distress, gate])])
    branch.projection.weight[:], branch.projection.bias[:] = units[:, :-1], units[:, -1]
    model.classifier.weight.zero_()[1] = torch.tensor([*readout.coef_, LINEAR_SHARE, -LINEAR_SHARE, -0.5])
    model.classifier.bias.zero_()[1] = float(readout.intercept_)
    return lambda pooled: model.classifier(torch.nn.functional.gelu(branch.projection(pooled)))[:, 1].numpy()


def line(features: Tensor, emphasis: Tensor, emotions: np.ndarray, corpora: np.ndarray) -> Tensor:
    """Ridge regression on distress, which also pays for telling corpora's neutral speech apart. The bias comes last."""
    deviation, center = torch.std_mean(features.flatten(0, 1), dim=0)
    scale = 2 * (deviation + 0.1 * deviation.mean()) / emphasis
    values = (features - center) / scale
    neutral = torch.stack(
        [values[:, (corpora == name) & (emotions == "neutral")].mean((0, 1)) for name in set(corpora)]
    )
    penalty = 5 * neutral.T.cov(correction=0) + 0.1 * torch.eye(len(scale))
    target = torch.from_numpy(np.isin(emotions, list(RATES))).float()
    weight = torch.linalg.solve(values.flatten(0, 1).T.cov() + penalty, target @ values.mean(0) / len(target)) / scale
    return torch.cat([weight, -weight @ center[:, None]])


def not_speech(features: Tensor, generated: np.ndarray) -> Tensor:
    """A line that is above zero for laughs, coughs, noise and music. The head alone takes real ones for emotion."""
    values = features.flatten(0, 1)
    deviation, center = torch.std_mean(values, dim=0)
    scale = deviation + 0.1 * deviation.mean()
    fitted = LogisticRegression(C=1e-3, class_weight="balanced")
    fitted.fit((values - center) / scale, np.tile(generated, len(features)))
    weight = torch.from_numpy(fitted.coef_[0]).float() / scale
    # Moved to where one clip of speech in a hundred reaches it, and steep enough that GELU is nearly a hinge.
    return 4 * torch.cat([weight, float(fitted.intercept_[0]) + 1 - weight @ center[:, None]])


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", metavar="TABLE", type=Path)
    parser.add_argument("noise", metavar="NOISE", type=Path, help=f"holds {', '.join(TRAINING_NOISES)} as .opus")
    parser.add_argument("output", metavar="FOLDER", type=Path)
    args, settings, rng = parser.parse_args(), load_recipe("starter").timing, np.random.default_rng(0)
    encoder = load_encoder(settings.encoder.backbone, settings.encoder)
    sizes = {"projection_size": settings.projection_size, "emotion_size": settings.projection_size - 3}
    model = ValTimingModel.from_encoders({"compact": encoder}, **sizes, **settings.clips.model_dump()).eval()
    round_weights(model)
    columns, clips = read(args.table)
    corpora, emotions, labels = (columns[key] for key in ("corpus", "emotion", "label"))
    seen, kept = columns["split"] != "test", args.output / "features.pt"
    if not kept.exists():
        settings.augment.noises = [str(args.noise / f"{name}.opus") for name in TRAINING_NOISES]
        training = [model.hearing.crop(clips[index]) for index in np.flatnonzero(seen)]
        voices = np.flatnonzero(corpora[seen] != "generated")

        def altered(clip: np.ndarray) -> np.ndarray:
            return augment(clip, settings.augment, rng, lambda: training[rng.choice(voices)])

        features = pooled(model, clips).repeat(1 + settings.augment.copies, 1, 1)
        features[1:, seen] = torch.stack([pooled(model, training, altered) for _ in features[1:]])
        args.output.mkdir(parents=True, exist_ok=True)
        torch.save(features, kept)
    features = torch.load(kept)

    strangers, by_speaker = np.zeros((2, len(labels)))
    for name in (*LEFT_OUT, "readers"):
        left_out = np.char.startswith(corpora, name)  # korean_plain goes with korean
        strangers[left_out] = fit(model, features, columns, seen & ~left_out)(features[0, left_out])
    for train, _ in GroupKFold(4).split(corpora[seen], groups=columns["speaker"][seen]):
        trained = np.isin(np.arange(len(labels)), np.flatnonzero(seen)[train])
        by_speaker[~trained] = fit(model, features, columns, trained)(features[0, ~trained])
    chosen_on = seen & np.isin(corpora, (*LEFT_OUT, "korean_plain", "readers"))
    scale, bias = fit_calibration(strangers[chosen_on], labels[chosen_on].astype(int))
    cut = np.quantile(by_speaker[seen & (emotions == "sadness")], 1 - SADNESS_FOUND)

    areas = [roc_auc_score(labels[corpora == name], strangers[corpora == name]) for name in LEFT_OUT]
    print(f"distress ROC-AUC with {', '.join(LEFT_OUT)} left out: {np.round(areas, 3)}, mean {np.mean(areas):.3f}")
    for what, scores, rows in (("corpus", strangers, np.isin(corpora, LEFT_OUT)), ("speaker", by_speaker, seen)):
        shares = (f"{name} {np.mean(scores[rows & (emotions == name)] >= cut):.0%}" for name in EMOTIONS)
        print(f"validates, with the {what} left out: {', '.join(shares)}")
    print(f"validates readers, with all of them left out: {np.mean(strangers[corpora == 'readers'] >= cut):.0%}")
    fit(model, features, columns, seen)
    model.config.update({"calibration_scale": scale, "calibration_bias": bias})
    model.config.update({"threshold": round(float(expit(scale * cut + bias)), 2)})
    model.config.label_meaning = settings.label_meaning
    model.save_pretrained(args.output)


if __name__ == "__main__":
    main()
