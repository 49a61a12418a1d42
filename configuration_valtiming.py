"""The settings of a ValTimingModel. Hub remote code."""

from typing import Any

from transformers import PreTrainedConfig, Wav2Vec2FeatureExtractor

from .hearing_valtiming import MAX_WINDOW_SECONDS

FORMAT_VERSION = 3


class ValTimingConfig(PreTrainedConfig):
    """
    Args:
        branches: One dict a branch, in the order that they are fused. `name`; `encoder`, the config of a
            transformers encoder, as a dict; `modality`, "text" for the one branch that may read words;
            `normalize`, whether an audio encoder was trained on standardised audio; `pooling`, "mean", "mean_std"
            or "mean_std_recent"; `layer_mix`, false to pool the last layer, true for a learned mix of all, or
            "concat" for all side by side. The default is the paper's pair of HuBERT encoders, at Base size.
        shared_front_end: Whether every branch uses the first one's convolutional front end.
        shared_layers: How many of the first one's layers they use too. Those are stored once.
        fusion: A key of `FUSIONS` in fusion_valtiming.py (section 4.3).
        threshold: The answer is "validate" when its probability is at least this.
        calibration_scale, calibration_bias: The log-odds of "validate" are `scale * raw + bias`.
        calibration_alone: For a model with both inputs, the `[scale, bias]` of a row that has only its "voice" or
            only its "words". An input that is not named takes the two above.
        window_seconds: How much of an utterance's end the model hears.
        trim: Whether the model cuts off the silence around a clip.
        emotions: The names of the emotion head's outputs; `None` for a model without one.
        emotion_size: The width of that head's hidden layer.
        label_meaning: One sentence on what the positive training label meant.

    With a `num_labels` other than 2, the model is a plain audio classifier, with no calibration and no threshold.
    """

    model_type = "valtiming"
    # So that a Trainer predicts the logits alone. It needs a list.
    keys_to_ignore_at_inference = ["validate", "emotion_logits", "embedding", "hidden_states", "attentions"]  # noqa: RUF012

    def __init__(
        self,
        branches: list[dict[str, Any]] | None = None,
        shared_front_end: bool = False,
        fusion: str = "concat",
        projection_size: int = 256,
        dropout: float = 0.1,
        fusion_heads: int = 4,
        threshold: float = 0.5,
        calibration_scale: float = 1.0,
        calibration_bias: float = 0.0,
        window_seconds: float = MAX_WINDOW_SECONDS,
        trim: bool = True,
        emotions: list[str] | None = None,
        emotion_size: int = 128,
        label_meaning: str = "This model has not been trained.",
        format_version: int = FORMAT_VERSION,
        shared_layers: int = 0,
        calibration_alone: dict[str, list[float]] | None = None,
        **kwargs: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"this model has format version {format_version}; upgrade valtiming to open it")
        if branches is None:
            branches = [{"name": name, "encoder": {"model_type": "hubert"}} for name in ("emotion", "paralinguistic")]
        self.branches = [{"normalize": True, "pooling": "mean", "layer_mix": False, **branch} for branch in branches]
        self.shared_front_end = shared_front_end
        self.shared_layers = shared_layers
        self.fusion = fusion
        self.projection_size = projection_size
        self.dropout = dropout
        self.fusion_heads = fusion_heads
        self.threshold = threshold
        self.calibration_scale = calibration_scale
        self.calibration_bias = calibration_bias
        self.calibration_alone = calibration_alone
        self.window_seconds = window_seconds
        self.trim = trim
        self.emotions = emotions
        self.emotion_size = emotion_size
        self.label_meaning = label_meaning
        self.format_version = format_version
        if kwargs.get("num_labels", 2) == 2 and "id2label" not in kwargs:
            kwargs |= {"id2label": {0: "non-validate", 1: "validate"}, "label2id": {"non-validate": 0, "validate": 1}}
        super().__init__(**kwargs)

    def save_pretrained(self, save_directory: Any, push_to_hub: bool = False, **kwargs: Any) -> None:
        """Also save the preprocessor. A model uploads only what is written while it saves, as its config is."""
        Wav2Vec2FeatureExtractor(do_normalize=False, return_attention_mask=True).save_pretrained(save_directory)
        super().save_pretrained(save_directory, push_to_hub, **kwargs)


ValTimingConfig.register_for_auto_class()
