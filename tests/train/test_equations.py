"""Sections 2.1 and 2.2, against values worked out in numpy."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.special import expit, log_softmax

from speech import utterance
from tiny import padded, tiny_model
from valtiming.data_builders.schema import Row
from valtiming.train.data.balance import class_weights, downsample
from valtiming.train.data.dataset import IGNORED
from valtiming.train.data.units import mfcc
from valtiming.train.emotion import EmotionModel
from valtiming.train.evaluation.emotions import accuracies
from valtiming.train.paralinguistic import MaskedUnitModel, span_mask

CLIPS = [torch.from_numpy(utterance(i)[:n]) for i, n in enumerate((9000, 5000, 8500))]


@pytest.fixture
def encoder():
    with torch.no_grad():
        yield tiny_model(branch={"normalize": False}).encoders["emotion"]


def linear(layer, x):
    return x @ layer.weight.numpy().T + layer.bias.numpy()


def test_equations_1_to_6(encoder):
    task = EmotionModel(encoder).eval()
    assert task.alpha_logit.sigmoid() == 0.5
    task.alpha_logit.fill_(0.7)
    weights = torch.tensor([[0.5, 1.5], [3, 1.5], [0.5, 1.5]])  # one row of three lacks a sentiment
    loss = task({"encoder": CLIPS}, torch.tensor([0, 3, 0]), torch.tensor([2, IGNORED, 1]), weights)["loss"]

    means = np.stack([encoder.model((clip - clip.mean())[None]).last_hidden_state[0].numpy().mean(0) for clip in CLIPS])
    emotion, sentiment = (log_softmax(linear(head, means), axis=1) for head in (task.emotion_head, task.sentiment_head))
    emotion_loss = -(0.5 * emotion[0, 0] + 3 * emotion[1, 3] + 0.5 * emotion[2, 0]) / 3
    sentiment_loss = -(sentiment[0, 2] + sentiment[2, 1]) / 2
    assert loss.item() == pytest.approx(expit(0.7) * emotion_loss + (1 - expit(0.7)) * sentiment_loss, abs=1e-4)


def test_equations_7_and_8(encoder):
    embedding = torch.linspace(-1, 1, encoder.width)
    task, rng = MaskedUnitModel(encoder, 5, embedding).eval(), np.random.default_rng(0)
    present = padded([torch.ones(encoder.frame_count(len(clip))) for clip in CLIPS])[1].bool()
    units = torch.from_numpy(rng.integers(5, size=present.shape))
    masked = torch.from_numpy(rng.random(units.shape) < 0.4) & present
    loss = task({"encoder": CLIPS}, units.where(masked, IGNORED))["loss"]

    losses = []
    for clip, unit, mask, valid in zip(CLIPS, units, masked, present, strict=True):
        hidden = encoder.model((clip - clip.mean())[None], mask_time_indices=mask[valid][None]).last_hidden_state[0]
        log_p = log_softmax(linear(task.unit_head, hidden.numpy()), axis=1)
        losses += [-log_p[t, unit[t]] for t in np.flatnonzero(mask)]
    assert loss.item() == pytest.approx(np.mean(losses), abs=1e-4)
    encoder.model.masked_spec_embed.zero_()  # the mask really reaches the backbone
    assert task({"encoder": CLIPS}, units.where(masked, IGNORED))["loss"].item() != pytest.approx(loss.item(), abs=1e-4)


def test_labels_are_smoothed_in_training_alone(encoder):
    task, logits = EmotionModel(encoder, smoothing=0.2), torch.tensor([[2.0, -1.0]])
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
