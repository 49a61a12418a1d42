"""What frozen layers make of a clip is computed once."""

import numpy as np
import pytest
import torch

from runs import TIMING_ONLY, largest_difference, train, trainer_of
from tiny import save_backbone
from valtiming.encoders_valtiming import AudioEncoder, BlockEncoder
from valtiming.train.data import cache as caching
from valtiming.train.data.cache import Cache
from valtiming.train.engine.trainer import StageTrainer

NO_DROPOUT = ("encoder.dropout=0", "emotion.dropout=0", "timing.dropout=0")
TEST_CLIPS = 8  # the saved model answers these again, for its card
FROZEN = "timing.branches={emotion: {strategy: frozen}, paralinguistic: {strategy: frozen}}"


@pytest.fixture
def waveforms(monkeypatch):
    """How many clips enter an encoder at its start."""
    seen = []
    for kind in (AudioEncoder, BlockEncoder):

        def counted(self, inputs, encode=kind.encode, **options):
            seen.extend(item for item in inputs if torch.is_tensor(item))
            return encode(self, inputs, **options)

        monkeypatch.setattr(kind, "encode", counted)
    return seen


@pytest.mark.parametrize(("kind", "frozen"), [("hubert-group", 2), ("whisper", 1), ("whisper", 2)])
def test_kept_features_train_as_fresh_ones_do(kind, frozen, tmp_path, corpus_dir, monkeypatch):
    backbone, layers = save_backbone(tmp_path / "backbone", kind), f"encoder.frozen_layers={frozen}"
    settings = ("paralinguistic.enabled=false", layers, "emotion.augment={share: 0.5, copies: 2}", *NO_DROPOUT)
    train(tmp_path / "kept", corpus_dir, backbone, *settings, stages=["emotion"])
    monkeypatch.setattr(StageTrainer, "caches_features", False)
    train(tmp_path / "fresh", corpus_dir, backbone, *settings, "encoder.standardize=true", stages=["emotion"])
    for name in ("model", "heads"):
        assert largest_difference(*(tmp_path / run / "emotion/encoder" for run in ("kept", "fresh")), name=name) < 2e-4


def test_two_equal_frozen_branches_take_each_clip_and_copy_once(waveforms, tmp_path, corpus_dir, backbone_dir):
    train(tmp_path, corpus_dir, backbone_dir, *TIMING_ONLY, FROZEN, "timing.augment={share: 0.5, copies: 2}")
    assert len(waveforms) == 40 + 2 * 24 + TEST_CLIPS


def test_a_later_stage_enters_whisper_where_an_earlier_one_left_it(waveforms, tmp_path, corpus_dir):
    backbone = save_backbone(tmp_path / "backbone", "whisper")
    settings = ("paralinguistic.enabled=false", "encoder={frozen_layers: 1, standardize: false}", FROZEN)
    train(tmp_path / "run", corpus_dir, backbone, *settings)
    assert len(waveforms) == 40 + TEST_CLIPS


def test_frozen_layers_run_in_the_stages_precision_which_the_cache_tells_apart(tmp_path, corpus_dir, backbone_dir):
    sums = []
    for bf16 in ("true", "false"):
        settings = (*TIMING_ONLY, FROZEN, f"trainer.bf16={bf16}", f"cache_dir={tmp_path / 'cache'}", "data.sample=8")
        trainer = trainer_of("timing", tmp_path / bf16, corpus_dir, backbone_dir, *settings)
        sums.append(trainer.features.map(lambda sums: sums["emotion"], trainer.eval_dataset))
    assert 1e-3 < (sums[0] - sums[1]).norm() / sums[1].norm() < 0.1


def test_other_code_does_not_read_a_kept_cache(tmp_path, monkeypatch):
    Cache(tmp_path).write("key", np.zeros(1))
    assert "key" in Cache(tmp_path)
    source = type(tmp_path).read_bytes
    monkeypatch.setattr(type(tmp_path), "read_bytes", lambda path: source(path) + b"#" * (path.name == "decoding.py"))
    monkeypatch.setattr(caching, "code_version", caching.code_version.__wrapped__)
    assert "key" not in Cache(tmp_path)
