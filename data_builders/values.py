"""What a corpus's label, emotion, sentiment and split cells mean. An empty cell gives None; an unknown one raises."""

from valtiming.data_builders.schema import EMOTIONS, SENTIMENTS, SPLITS
from valtiming.formats.values import choose

SKIP = "skip"
_LABELS: dict[str, int | None] = {
    **dict.fromkeys(["1", "true", "yes", "y", "validate", "validation"], 1),
    **dict.fromkeys(["0", "false", "no", "n", "nonvalidate", "nonvalidation", "notvalidate", "novalidate"], 0),
    SKIP: None,
}
_EMOTION_NAMES = {
    "angry": "anger", "disgusted": "disgust", "fearful": "fear", "happy": "joy", "happiness": "joy",
    "sad": "sadness", "surprised": "surprise",
}  # fmt: skip
_EMOTIONS = {name: index for index, name in enumerate(EMOTIONS)}
_SENTIMENTS = {name: index for index, name in enumerate(SENTIMENTS)}
_SPLITS = {name: name for name in SPLITS} | dict.fromkeys(["valid", "val", "dev"], "validation")
_EMOTIONS |= {other: _EMOTIONS[name] for other, name in _EMOTION_NAMES.items()}
_SPLITS |= {"training": "train", "testing": "test"}


def parse_label(text: str) -> int | None:
    """1 for validate, 0 for non-validate, and None for an empty cell or `skip`."""
    return choose(text, _LABELS, "label", "1/0, true/false, yes/no, validate/non-validate, or skip")


def parse_emotion(text: str) -> int | None:
    return choose(text, _EMOTIONS, "emotion", ", ".join(EMOTIONS))


def parse_sentiment(text: str) -> int | None:
    return choose(text, _SENTIMENTS, "sentiment", ", ".join(SENTIMENTS))


def parse_split(text: str) -> str | None:
    return choose(text, _SPLITS, "split", ", ".join(SPLITS))
