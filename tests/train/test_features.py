"""Frozen passes: batched, kept, shared out, and the same however a run was interrupted."""

import os
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from runs import TIMING_ONLY, trainer_of
from speech import utterance
from tiny import tiny_model
from valtiming import ValTimingError
from valtiming.encoders_valtiming import Frames
from valtiming.train.data import cache as caching
from valtiming.train.data.cache import Cache
from valtiming.train.data.clips import Example
from valtiming.train.data.reading import plain_clips
from valtiming.train.engine.features import Features
from valtiming.train.engine.machine import Machine

CPU = torch.device("cpu")
CLIPS = [utterance(index)[: 14_000 - 170 * index] for index in range(6)]


def cached_clips(folder):
    cache, examples = Cache(folder), [Example(None, f"clip{index}", len(clip)) for index, clip in enumerate(CLIPS)]
    for example, clip in zip(examples, CLIPS, strict=True):
        cache.write(example.key, clip)
    return cache, examples


def encoder_of(kind="hubert-group"):
    return tiny_model(kind, branch={"layer_mix": True}).encoders[0]


def passes_through(layer):
    outputs = []
    layer.register_forward_hook(lambda _, __, output: outputs.append(output[0] if type(output) is tuple else output))
    return outputs


def sums(encoder, depth, cache, examples, dtype=torch.float32):
    features = Features([encoder], [depth], cache, False, Machine(CPU, dtype))
    return features.map(lambda frames: encoder.sums(frames[0]), plain_clips(examples), "")


@pytest.mark.parametrize("kind", ["hubert-group", "hubert-layer", "whisper"])
def test_frozen_layers_take_one_batch_and_go_on_from_what_was_kept(kind, tmp_path):
    encoder, (cache, examples) = encoder_of(kind), cached_clips(tmp_path)
    with torch.no_grad():
        alone = torch.cat([encoder.sums(Frames.alone(encoder.front_end(torch.from_numpy(clip)))) for clip in CLIPS])
    passes = passes_through(encoder.layers[0])
    for depth in (1, 2, 2):
        torch.testing.assert_close(sums(encoder, depth, cache, examples), alone, atol=1e-3, rtol=1e-4)
    assert len(passes) == 1


def test_frozen_layers_run_in_the_stages_precision_which_the_cache_tells_apart(tmp_path):
    encoder, (cache, examples) = encoder_of(), cached_clips(tmp_path)
    passes = passes_through(encoder.layers[0].feed_forward)
    for dtype in (torch.bfloat16, torch.float32):
        sums(encoder, 2, cache, examples, dtype)
    assert [output.dtype for output in passes] == [torch.bfloat16, torch.float32]


def test_an_interrupted_frozen_pass_forms_the_same_batch_again(tmp_path):
    encoder, (cache, examples) = encoder_of(), cached_clips(tmp_path)
    features, passes = Features([encoder], [1], cache, False, Machine(CPU)), passes_through(encoder.layers[0])
    features.keep(examples)
    for example in examples[3:]:
        next(tmp_path.rglob(f"{features.shelves[0].entry(example)}.npy")).unlink()
    features.keep(examples)
    assert torch.equal(*passes)


def test_other_code_does_not_read_a_kept_cache(tmp_path, monkeypatch):
    Cache(tmp_path).write("key", np.zeros(1))
    assert "key" in Cache(tmp_path)
    source = type(tmp_path).read_bytes
    monkeypatch.setattr(type(tmp_path), "read_bytes", lambda path: source(path) + b"#" * (path.name == "decoding.py"))
    monkeypatch.setattr(caching, "code_version", caching.code_version.__wrapped__)
    assert "key" not in Cache(tmp_path)


def test_each_process_does_its_share_alone(monkeypatch):
    monkeypatch.setattr(Machine, "gather", lambda _, items: items)
    assert [Machine(CPU, rank=rank, processes=2).each(str, range(5), "") for rank in (0, 1)] == [[*"024"], [*"13"]]


def refuse(parent, item):
    assert os.getpid() != parent
    raise ValTimingError(f"{item} is corrupt")


def test_a_workers_error_keeps_its_message():
    with pytest.raises(ValTimingError, match=r"^a\.wav is corrupt$"):
        Machine(CPU, loader_settings={"num_workers": 1}).each(partial(refuse, os.getpid()), ["a.wav", "b.wav"], "")


@pytest.mark.parametrize("stage", ["emotion", "paralinguistic", "timing"])
def test_a_step_reads_no_file_and_waits_for_the_device_once(stage, tmp_path, corpus_dir, backbone_dir, monkeypatch):
    settings = ("encoder.frozen_layers=1", f"{stage}.batch_seconds=2", "emotion.augment.share=0.5", "data.sample=8")
    trainer = trainer_of(stage, tmp_path, corpus_dir, backbone_dir, *settings, *TIMING_ONLY * (stage == "timing"))
    step, waits = next(iter(trainer.get_train_dataloader())), []

    class Waits(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            name = operation.__name__.split(".")[0]
            if name in ("_local_scalar_dense", "nonzero", "index", "masked_select"):
                waits.append(name)
            return operation(*args, **kwargs or {})

    monkeypatch.setattr(Cache, "read", lambda *_: pytest.fail("it read a file"))
    with Waits():
        trainer.training_step(trainer.model, step)
    assert len(step["batches"]) > 2
    assert waits == ["_local_scalar_dense"]
