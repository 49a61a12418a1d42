"""Sections 2.1 and 2.2, against values worked out in numpy."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import expit, log_softmax

from speech import utterance
from tiny import tiny_model
from valtiming.data_builders.schema import Row
from valtiming.encoders_valtiming import Frames
from valtiming.train.data.augment import augment
from valtiming.train.data.balance import class_weights, downsample
from valtiming.train.data.batching import PassSize, Steps, by_length
from valtiming.train.data.units import mfcc
from valtiming.train.emotion import EmotionTask, EmotionTrainer
from valtiming.train.evaluation.emotions import accuracies
from valtiming.train.paralinguistic import MaskedUnitTask, span_mask
from valtiming.train.recipes.settings import Augment

CLIPS = [torch.from_numpy(utterance(i)[:n]) for i, n in enumerate((9000, 5000, 7000))]


@pytest.fixture
def encoder():
    with torch.no_grad():
        yield tiny_model(branch={"normalize": False}).encoders[0]


def batch(encoder):
    return [Frames.pad([encoder.front_end(clip) for clip in CLIPS])]


def linear(layer, x):
    return x @ layer.weight.numpy().T + layer.bias.numpy()


def test_equations_1_to_6(encoder):
    task = EmotionTask(encoder).eval()
    assert task.alpha_logit.sigmoid() == 0.5
    task.alpha_logit.fill_(0.7)
    weights = [0.5, 1, 1, 3, 1, 1, 1]
    rows = [{"emotion": 0, "sentiment": 2}, {"emotion": 3, "sentiment": None}, {"emotion": 0, "sentiment": 1}]
    targets = EmotionTrainer.targets(
        SimpleNamespace(_weights=weights), [SimpleNamespace(row=Row("", "", **row)) for row in rows], None
    )
    loss, _ = task(batch(encoder), {name: torch.tensor([target[name] for target in targets]) for name in targets[0]})

    means = np.stack([encoder.model((clip - clip.mean())[None]).last_hidden_state[0].numpy().mean(0) for clip in CLIPS])
    emotion, sentiment = (log_softmax(linear(head, means), axis=1) for head in (task.emotion_head, task.sentiment_head))
    emotion_loss = -(0.5 * emotion[0, 0] + 3 * emotion[1, 3] + 0.5 * emotion[2, 0]) / 3
    sentiment_loss = -(sentiment[0, 2] + sentiment[2, 1]) / 2
    assert loss.item() == pytest.approx(expit(0.7) * emotion_loss + (1 - expit(0.7)) * sentiment_loss, abs=1e-4)


def test_equations_7_and_8(encoder):
    embedding = torch.linspace(-1, 1, encoder.width)
    task, frames, rng = MaskedUnitTask(encoder, 5, embedding).eval(), batch(encoder), np.random.default_rng(0)
    units = torch.from_numpy(rng.integers(5, size=frames[0].mask.shape))
    masked = torch.from_numpy(rng.random(units.shape) < 0.4) & frames[0].mask
    loss, _ = task(frames, {"units": units, "masked": masked, "weight": torch.full((3,), 1 / masked.sum().item())})

    encoder.model.masked_spec_embed = embedding
    losses = []
    for clip, unit, mask, valid in zip(CLIPS, units, masked, frames[0].mask, strict=True):
        hidden = encoder.model((clip - clip.mean())[None], mask_time_indices=mask[valid][None]).last_hidden_state[0]
        log_p = log_softmax(linear(task.unit_head, hidden.numpy()), axis=1)
        losses += [-log_p[t, unit[t]] for t in np.flatnonzero(mask)]
    assert loss.item() == pytest.approx(np.mean(losses), abs=1e-4)


def test_labels_are_smoothed_in_training_alone(encoder):
    task, logits = EmotionTask(encoder), torch.tensor([[2.0, -1.0]])
    task.label_smoothing = 0.2
    log_p = log_softmax(logits[0].numpy())
    assert task.train().cross_entropy(logits, torch.tensor([0])).item() == pytest.approx(-log_p @ [0.9, 0.1])
    assert task.eval().cross_entropy(logits, torch.tensor([0])).item() == pytest.approx(-log_p[0])


def test_span_starts_mask_about_half_and_never_nothing():
    rng = np.random.default_rng(0)
    assert span_mask(200_000, 0.065, 10, rng).mean() == pytest.approx(1 - 0.935**10, abs=0.01)
    assert all(span_mask(frames, 0.0, 10, rng).sum() == min(frames, 10) for frames in range(1, 40))


def test_mfcc_frames_line_up_with_the_encoders(encoder):
    for length in (400, 719, 720, 5000):
        assert mfcc(utterance(1)[4000:][:length]).shape == (encoder.frame_count(length), 39)
    click = np.random.default_rng(0).normal(0, 1e-3, 8000).astype(np.float32)
    click[10 * 320 + 150 : 10 * 320 + 250] *= 1000
    assert mfcc(click)[:, 0].argmax() == 10


def test_class_weights_are_inverse_frequencies():
    assert class_weights([0, 0, 0, 2], 3) == pytest.approx([4 / 6, 1, 2])


def test_unweighted_accuracy_is_the_mean_recall():
    scores = accuracies([0, 0, 0, 1], np.array([0, 0, 0, 5]))
    assert scores == {"unweighted_accuracy": 0.5, "weighted_accuracy": 0.75, "macro_f1": 0.5}


@pytest.mark.parametrize("majority", [0, 1])
@pytest.mark.parametrize(("keep", "left"), [(None, 340), (329, 329)])
def test_downsampling_thins_the_majority(majority, keep, left):
    rows = [Row("", "", label=majority)] * 579 + [Row("", "", label=1 - majority)] * 340
    labels = [row.label for row in downsample(rows, 42, keep)]
    assert (labels.count(majority), labels.count(1 - majority)) == (left, 340)


def test_downsampling_keeps_unlabelled_rows():
    rows = [Row("", "", label=label) for label in (0, None, 0, 0, 1, None, None, None)]
    assert Counter(row.label for row in downsample(rows, 42)) == {0: 1, 1: 1, None: 4}


def test_each_epoch_holds_each_clip_once_in_a_new_order():
    epochs = [Steps(23, 5, 0, lambda done=done: done, lambda _, indices: indices) for done in (0, 5)]
    orders = [[index for step in steps for index in step] for steps in epochs]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(23))
    assert orders[0] != orders[1]


def test_passes_are_capped_and_of_like_length():
    assert by_length([10, 100, 9, 95, 90, 300], PassSize(200, 0.8)) == [[5], [1, 3], [4], [0, 2]]


@pytest.mark.parametrize("change", [name for name in Augment.model_fields if name != "share"])
def test_each_augmentation_alters_a_clip_and_keeps_it_usable(change):
    settings = Augment(**dict.fromkeys(Augment.model_fields, 0.0) | {change: 1.0})
    for clip in (utterance(1), utterance(1)[9000:9400]):
        altered = augment(clip, settings, np.random.default_rng(3))
        assert altered.dtype == np.float32 and np.isfinite(altered).all() and len(altered) >= 400
        assert len(clip) == 400 or not np.array_equal(altered, clip)
