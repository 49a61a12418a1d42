"""What `pipeline("audio-classification", ...)` runs. Hub remote code: it imports only transformers."""

from typing import Any

from transformers import AudioClassificationPipeline


class ValTimingPipeline(AudioClassificationPipeline):
    """The first label is the model's answer at its own threshold, even where that is the less likely one.

    If the model has an emotion head, each entry also has `emotion` and `emotions`.
    """

    def postprocess(self, model_outputs: Any, top_k: int = 2, **options: Any) -> list[dict[str, Any]]:
        config = self.model.config
        if config.num_labels != 2:
            return super().postprocess(model_outputs, top_k, **options)
        answer = config.id2label[int(model_outputs["validate"][0])]
        entries = sorted(super().postprocess(model_outputs, 2, **options), key=lambda entry: entry["label"] != answer)
        if not config.emotions:
            return entries[:top_k]
        emotions = dict(zip(config.emotions, model_outputs["emotion_logits"][0].softmax(-1).tolist(), strict=True))
        heard = {"emotion": max(emotions, key=emotions.__getitem__), "emotions": emotions}
        return [entry | heard for entry in entries[:top_k]]
