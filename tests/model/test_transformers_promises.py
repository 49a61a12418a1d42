"""What transformers' users expect of any audio classifier."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import HfApi, ModelCard
from transformers import (
    AutoFeatureExtractor,
    AutoModelForAudioClassification,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
    pipeline,
)

from speech import utterance
from tiny import tiny_model
from valtiming.encoders_valtiming import Frames
from valtiming.modeling_valtiming import ValTimingModel

CLIPS = [torch.from_numpy(utterance(i)[:n]) for i, n in enumerate((19_000, 8_001, 12_000))]
BATCH = Frames.pad(CLIPS)[:2]


@pytest.mark.parametrize("kind", ["hubert-group", "wavlm-layer", "whisper"])
@torch.no_grad()
def test_hidden_states_are_the_encoders_own(kind):
    model = tiny_model(kind, trim=False)
    plain, output = model(*BATCH), model(*BATCH, output_hidden_states=True)
    assert plain.hidden_states is None and torch.equal(plain.logits, output.logits)
    assert [state.shape for state in output.hidden_states] == [(3, model.encoders[0].frame_count(19_000), 32)] * 6
    clip, encoder = CLIPS[1][:8000], model.encoders[1]
    heard = encoder.front_end(clip).T if kind == "whisper" else (clip - clip.mean()) / clip.std(correction=0)
    stock = encoder.model(heard[None], output_hidden_states=True)
    ours = model(clip[None], output_hidden_states=True).hidden_states[3:]
    torch.testing.assert_close(ours, (*stock.hidden_states[:2], stock.last_hidden_state), atol=1e-3, rtol=0)
    assert len(tiny_model(kind, output_hidden_states=True)(*BATCH, return_dict=False)[-1]) == 6


def test_num_labels_sets_the_number_of_logits(model_dir, tmp_path):
    options = {"num_labels": 3, "ignore_mismatched_sizes": True, "trust_remote_code": True}
    for model in (tiny_model(num_labels=3), AutoModelForAudioClassification.from_pretrained(model_dir, **options)):
        labels = torch.tensor([2, 0, 1])
        output = model(*BATCH, labels=labels)
        assert output.logits.shape == (3, 3) and output.validate is None
        torch.testing.assert_close(output.loss, torch.nn.functional.cross_entropy(output.logits, labels))
    model.save_pretrained(tmp_path)
    assert len(pipeline("audio-classification", str(tmp_path), trust_remote_code=True)(CLIPS[0].numpy())) == 3


def test_a_plain_trainer_predicts_logits_alone(model_dir, tmp_path):
    model = tiny_model(emotions=["anger", "joy"], output_hidden_states=True)
    rows = [{"input_values": clip.numpy(), "label": n % 2} for n, clip in enumerate(CLIPS)]
    trainer = Trainer(
        model,
        TrainingArguments(tmp_path, use_cpu=True, per_device_eval_batch_size=2, report_to="none"),
        data_collator=DataCollatorWithPadding(AutoFeatureExtractor.from_pretrained(model_dir, trust_remote_code=True)),
        compute_metrics=lambda found: {"accuracy": np.mean(np.argmax(found.predictions, 1) == found.label_ids)},
    )
    result = trainer.predict(rows)
    assert np.argmax(result.predictions, 1).tolist() == model(*BATCH).logits.argmax(1).tolist()
    assert "test_accuracy" in result.metrics


def test_a_push_while_saving_uploads_every_file(tmp_path, monkeypatch):
    uploaded = {}

    def commit(api, repo_id, operations, **options):
        for operation in operations:
            with operation.as_file() as file:
                uploaded[operation.path_in_repo] = file.read()

    monkeypatch.setattr(HfApi, "create_repo", lambda api, repo_id, **options: SimpleNamespace(repo_id=repo_id))
    monkeypatch.setattr(HfApi, "create_commit", commit)
    monkeypatch.setattr(ModelCard, "load", lambda *args, **options: ModelCard("---\n{}\n---\n"))
    tiny_model().save_pretrained(tmp_path / "saved", push_to_hub=True, repo_id="me/mine")
    assert "preprocessor_config.json" in uploaded
    assert uploaded == {path.name: path.read_bytes() for path in (tmp_path / "saved").iterdir()}
    assert isinstance(ValTimingModel.from_pretrained(tmp_path / "saved"), ValTimingModel)
