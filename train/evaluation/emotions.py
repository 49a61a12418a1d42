"""How well emotions are named."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import f1_score, recall_score


def accuracies(labels: Sequence[int], predicted: np.ndarray) -> dict[str, float]:
    """Unweighted accuracy is the mean recall of the classes that occur; weighted accuracy, the share of clips right."""
    present = np.unique(labels)
    return {
        "macro_f1": float(f1_score(labels, predicted, labels=present, average="macro", zero_division=0)),
        "unweighted_accuracy": float(recall_score(labels, predicted, labels=present, average="macro")),
        "weighted_accuracy": float(np.mean(predicted == labels)),
    }
