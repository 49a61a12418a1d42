"""Every stage on a pretend CUDA device, offline and at a GPU's own defaults. It is no evidence of a real GPU run."""

import socket

import pytest
import torch
from transformers import PreTrainedModel

from pretend_cuda import pretend_cuda
from runs import TIMING_ONLY, overrides
from speech import utterance
from tiny import save_backbone, tiny_model
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.run import run_recipe, stage_trainer

# A pretend device can neither pin memory nor follow a tensor into a worker or a fused optimiser.
PRETEND = "trainer={dataloader_pin_memory: false, dataloader_num_workers: 0, max_steps: 2, optim: adamw_torch}"


@pytest.fixture
def device(monkeypatch):
    def no_kernels(model, use_kernels, *args, **kwargs):
        assert not use_kernels, "it would download native code"

    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it reached for the network"))
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", no_kernels)
    with pretend_cuda() as device:
        yield device


def recipe(corpus, backbone, *more):
    settings = [one for one in overrides(corpus, backbone, PRETEND, "data.sample=8", *more) if "bf16: false" not in one]
    return load_recipe("small", settings)


def test_every_stage_trains_in_bf16(device, tmp_path, corpus_dir, backbone_dir, monkeypatch):
    monkeypatch.setattr("valtiming.train.timing.add_onnx", lambda *_: None)  # it runs on the CPU
    student = save_backbone(tmp_path / "whisper", "whisper")
    distil = f"distil={{enabled: true, encoder: {{backbone: {student}, frozen_layers: 1}}, augment: {{share: 0.5}}}}"
    lora = "timing.branches.emotion.strategy=lora"
    metrics = run_recipe(recipe(corpus_dir, backbone_dir, distil, lora), tmp_path / "run")
    again = recipe(corpus_dir, backbone_dir, f"timing.init_from={tmp_path / 'run/teacher'}")
    stages = [*metrics.values(), run_recipe(again, tmp_path / "again")["timing"]]
    assert [(stage["device"], stage["precision"]) for stage in stages] == [("Pretend GPU", "bfloat16")] * 5


@pytest.mark.parametrize(
    ("launcher", "own", "precision"),
    [
        ("no", [], "float32"),
        ("fp16", [], "float16"),
        ("bf16", [], "bfloat16"),
        ("no", ["trainer.bf16=true"], "bfloat16"),
    ],
)
def test_the_launcher_chooses_the_precision(
    launcher, own, precision, device, tmp_path, corpus_dir, backbone_dir, monkeypatch
):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launcher)
    assert stage_trainer(recipe(corpus_dir, backbone_dir, *own), tmp_path, "emotion").precision == precision


@pytest.mark.parametrize("stage", ["emotion", "paralinguistic", "timing"])
def test_a_whisper_step_never_waits_for_the_device(stage, device, tmp_path, corpus_dir):
    backbone, counts = save_backbone(tmp_path / "whisper", "whisper"), []
    settings = ("encoder.block_seconds=0.5", "emotion.augment.share=0.5", *TIMING_ONLY * (stage == "timing"))
    settings += ("trainer.accelerator_config={non_blocking: true}",)  # the default, where memory can be pinned
    trainer = stage_trainer(recipe(corpus_dir, backbone, *settings), tmp_path / "run", stage)

    def counted(*arguments, step=trainer.training_step):
        device.waits.clear()
        loss = step(*arguments)
        counts.append(list(device.waits))
        return loss

    trainer.training_step = counted
    trainer.train()
    assert counts[1:] == [[]]  # the first also moves the filter banks


@torch.no_grad()
def test_forward_reads_a_batch_back_once_and_gives_the_cpus_answer(device):
    model, clips = tiny_model("whisper"), torch.stack([torch.from_numpy(utterance(i)[:9000]) for i in range(4)])
    expected = model(clips).logits
    model, clips = model.to("cuda"), clips.to("cuda")
    model(clips)
    device.waits.clear()
    logits = model(clips).logits
    assert device.waits == ["copy to the host", "copy to the device"]
    torch.testing.assert_close(logits.cpu(), expected, atol=1e-4, rtol=0)
