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
from tiny import padded, tiny_model
from valtiming.modeling_valtiming import ValTimingModel

CLIPS = [torch.from_numpy(utterance(i)[:n]) for i, n in enumerate((19_000, 8_001, 12_000))]
BATCH = padded(CLIPS)


@pytest.mark.parametrize("kind", ["hubert-group", "wavlm-layer", "whisper"])
@torch.no_grad()
def test_hidden_states_are_the_encoders_own(kind):
    model = tiny_model(kind, trim=False)
    plain, output = model(*BATCH), model(*BATCH, output_hidden_states=True)
    assert plain.hidden_states is None and torch.equal(plain.logits, output.logits)
    assert [state.shape for state in output.hidden_states] == [
        (3, model.encoders["emotion"].frame_count(19_000), 32)
    ] * 6
    clip, encoder = CLIPS[1][:8000], model.encoders["paralinguistic"]
    heard = encoder.log_mel(clip[None])[0] if kind == "whisper" else (clip - clip.mean()) / clip.std(correction=0)
    stock = encoder.model(heard[None], output_hidden_states=True)
    ours = model(clip[None], output_hidden_states=True).hidden_states[3:]
    torch.testing.assert_close(ours, (*stock.hidden_states[:2], stock.last_hidden_state), atol=1e-3, rtol=0)
    assert len(tiny_model(kind, output_hidden_states=True)(*BATCH, return_dict=False)[-1]) == 6


@pytest.mark.parametrize("kind", ["hubert-group", "hubert-layer", "whisper"])
@torch.no_grad()
def test_attentions_cover_each_clips_own_frames(kind):
    model = tiny_model(kind, trim=False)
    plain, output = model(*BATCH), model(*BATCH, output_attentions=True)
    torch.testing.assert_close(output.logits, plain.logits, atol=1e-4, rtol=0)
    frames = torch.tensor([model.encoders["emotion"].frame_count(len(clip)) for clip in CLIPS])
    assert [weights.shape for weights in output.attentions] == [(3, 2, frames[0], frames[0])] * 4
    torch.testing.assert_close(output.attentions[-1].sum((2, 3)), frames[:, None].expand(3, 2).float())


def test_the_attention_implementation_reaches_the_encoders(model_dir):
    for wanted in ("eager", "sdpa"):
        model = ValTimingModel.from_pretrained(model_dir, attn_implementation=wanted)
        assert {encoder.model.config._attn_implementation for encoder in model.encoders.values()} == {wanted}


@pytest.mark.parametrize("kind", ["hubert-group", "whisper"])
def test_the_input_has_a_gradient_where_the_model_heard_it(kind):
    model, clip = tiny_model(kind), torch.cat([torch.zeros(4000), CLIPS[2], torch.zeros(4000)])[None].requires_grad_()
    logit = model(clip).logits[0, 1]
    logit.backward()
    assert not clip.grad[0, :3000].any() and not clip.grad[0, -3000:].any()
    step = 0.001 * clip.grad * (clip != 0) / (clip.grad * (clip != 0)).square().sum()
    assert (model(clip.detach() + step.detach()).logits[0, 1] - logit).item() == pytest.approx(0.001, rel=0.3)


def test_freezing_the_feature_encoder_leaves_the_rest_to_train():
    model = tiny_model().train()
    model.freeze_feature_encoder()
    model(*BATCH, labels=torch.tensor([1, 0, 1])).loss.backward()
    assert all((weight.grad is None) == (".feature_extractor." in name) for name, weight in model.named_parameters())


def test_peft_takes_it_for_a_sequence_classifier():
    from peft import LoraConfig, get_peft_model

    model = get_peft_model(tiny_model(), LoraConfig(task_type="SEQ_CLS", target_modules=["q_proj"]))
    model(input_values=BATCH[0], attention_mask=BATCH[1], labels=torch.tensor([1, 0, 1])).loss.backward()
    learning = [name for name, weight in model.named_parameters() if weight.grad is not None and weight.grad.any()]
    assert (sum("lora_B" in name for name in learning), sum("classifier" in name for name in learning)) == (4, 2)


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
