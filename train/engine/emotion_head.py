"""Fitting a finished model's emotion head. It comes after the stage's own training, and so cannot change it."""

from collections.abc import Mapping

import torch
from scipy.optimize import minimize_scalar
from sklearn.linear_model import Ridge
from torch import Tensor, nn
from torch.nn import functional as F

from valtiming.data_builders.schema import EMOTIONS
from valtiming.modeling_valtiming import ValTimingModel

_EPOCHS, _FEWEST_STEPS, _BATCH = 25, 200, 64
_RATE, _SMOOTHING = 2e-3, 0.1


@torch.enable_grad()
def fit_head(model: ValTimingModel, features: Tensor, targets: Tensor) -> None:
    """`features` are pooled: (copies, clips, width), the clean clips first. `targets` are (clips, 7) probabilities."""
    model.config.emotions = list(EMOTIONS)
    head = model.new_emotion_head().to(features.device)
    deviation, center = torch.std_mean(features[0], dim=0, correction=0)
    scale = 2 * (deviation + 0.1 * deviation.mean()) + 1e-6
    features = (features - center) / scale
    weights = targets @ targets.sum(0).clamp(min=1).rsqrt()  # halfway to balanced classes
    weights /= weights.mean()
    steps = max(_EPOCHS * len(targets) // _BATCH, _FEWEST_STEPS)
    optimizer = torch.optim.AdamW(head.parameters(), _RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, total_steps=steps, pct_start=0.1)
    # Two views of a clip should agree. Augmented copies teach what to ignore; without them, dropout makes the views.
    dropout, agreement = (0.0, 8) if len(features) > 1 else (0.3, 1)
    for _ in range(steps):
        copies, clips = torch.randint(len(features), (2, _BATCH)), torch.randint(len(targets), (_BATCH,))
        logits, again = head(F.dropout(features[copies, clips], dropout))
        losses = F.cross_entropy(logits, targets[clips], reduction="none", label_smoothing=_SMOOTHING)
        optimizer.zero_grad()
        ((weights[clips] * losses).mean() + agreement * F.mse_loss(logits, again)).backward()
        optimizer.step()
        schedule.step()
    first = head.requires_grad_(False)[0]
    assert isinstance(first, nn.Linear)
    first.weight.div_(scale)  # so that the head takes the features as the model pools them
    first.bias.sub_(first.weight @ center)
    model.emotion_head = head


def calibrate_head(head: nn.Sequential, features: Tensor, targets: Tensor) -> None:
    """Scale the logits so that held-out speakers' emotions get the most likely probabilities."""
    logits = head(features)
    best = minimize_scalar(lambda scale: F.cross_entropy(scale * logits, targets).item(), bounds=(0.05, 4))
    for parameter in head[-1].parameters():
        parameter.data *= float(best.x)


@torch.no_grad()
def decide_by_emotion(model: ValTimingModel, features: Tensor, rates: Mapping[str, float]) -> None:
    """Make a one-branch model weigh the emotions in `rates`, each by its rate, against all the others.

    The projection becomes the emotion head's hidden layer, and the classifier the line that best gives those log-odds.
    The result is an ordinary model, which training can go on from.
    """
    assert model.emotion_head is not None
    (branch,) = model.branches.values()
    branch.projection.load_state_dict(model.emotion_head[0].state_dict())
    logits, weights = model.emotion_head(features), features.new_tensor([rates.get(name, 0) for name in EMOTIONS])
    log_odds = (logits + weights.log()).logsumexp(1) - logits[:, weights == 0].logsumexp(1)
    hidden = model.emotion_head[:2](features)
    line = Ridge(0.01 * hidden.square().sum(0).mean().item()).fit(hidden.cpu().numpy(), log_odds.cpu().numpy())
    weight = torch.outer(torch.tensor([0.0, 1.0]), torch.from_numpy(line.coef_))
    model.classifier.load_state_dict({"weight": weight, "bias": torch.tensor([0.0, line.intercept_])})
