"""Runs that are killed, starved, doubled or shared between processes."""

import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import sys

import pytest
import torch

from runs import TIMING_ONLY, largest_difference, overrides, train, weights
from tiny import save_backbone
from valtiming import ValTimingError
from valtiming.train.engine.trainer import StageTrainer, last_checkpoint
from valtiming.train.runs.folder import locked

# Only a CPU repeats its arithmetic exactly, and two processes cannot share a GPU.
SETTINGS = ("trainer={eval_strategy: steps, eval_steps: 3, use_cpu: true}", "timing.augment.share=0.5")


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")  # imports once, for all the runs that are killed
    context.set_forkserver_preload(["valtiming.train.runs.run", "librosa.feature.spectral", "sklearn.cluster"])
    return context


def train_until_killed(moment, output, *arguments):
    """Die at the `moment`th change to the run's folder or, given a name, on opening that file for writing."""
    count = 0

    def watch(event, details):
        nonlocal count
        writing = event in ("os.mkdir", "os.rename", "os.rmdir") or (event == "open" and "w" in str(details[1]))
        if writing and str(output) in str(details[0]):
            count += 1
            if moment == count or str(details[0]).endswith(f"/{moment}"):
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    train(output, *arguments)


def test_killed_and_resumed_equals_uninterrupted(processes, tmp_path, corpus_dir, backbone_dir):
    arguments = (corpus_dir, backbone_dir, *SETTINGS)
    rng = random.Random(0)

    def attempt(moment, name):
        cache = f"cache_dir={tmp_path / f'cache-of-{name}'}"
        process = processes.Process(target=train_until_killed, args=(moment, tmp_path / name, *arguments, cache))
        process.start()
        process.join()
        return process.exitcode

    assert attempt(None, "whole") == 0
    moments = [
        rng.randint(2, 9),
        "emotion/checkpoints/checkpoint-6/trainer_state.json",
        *(rng.randint(15, 40) for _ in range(2)),
        "timing/checkpoints/checkpoint-6/trainer_state.json",
        "model/config.json",
    ]
    assert [attempt(moment, "killed") for moment in moments] == [-signal.SIGKILL] * len(moments)
    assert attempt(None, "killed") == 0
    assert largest_difference(tmp_path / "whole" / "model", tmp_path / "killed" / "model") == 0
    assert not list((tmp_path / "killed").rglob(".partial-*"))


def test_two_processes_equal_one(tmp_path, corpus_dir, backbone_dir):
    student = save_backbone(tmp_path / "whisper", "whisper")
    others = shutil.ignore_patterns("[0-3]-*")  # the teacher names their emotions, and they are never downsampled
    unlabelled = shutil.copytree(corpus_dir / "audio", tmp_path / "unlabelled", ignore=others)
    settings = (
        *SETTINGS,
        *("encoder.dropout=0", "emotion.dropout=0", "timing.dropout=0", "distil.dropout=0"),
        f"distil={{enabled: true, encoder: {{backbone: {student}, layers: 1}}}}",
        *("timing.emotion_copies=1", f"distil.unlabelled={unlabelled}", "distil.balance=downsample"),
    )
    sizes = "trainer={{per_device_train_batch_size: {0}, per_device_eval_batch_size: {0}}}".format
    one = train(tmp_path / "one", corpus_dir, backbone_dir, *settings, sizes(8))
    settings += (sizes(4),)
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    command = [*launch, "-m", "valtiming.train", "small", "--output", tmp_path / "two"]
    result = subprocess.run([*command, *overrides(corpus_dir, backbone_dir, *settings)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    two = json.loads(result.stdout[result.stdout.index("{") :])  # one writer: two would not parse
    for folder in ("emotion/encoder", "paralinguistic/encoder", "teacher", "model"):
        assert largest_difference(tmp_path / "one" / folder, tmp_path / "two" / folder) < 2e-4
    for folder in ("teacher", "model"):
        assert any(name.startswith("emotion_head.") for name in weights(tmp_path / "two" / folder))
    assert two["distil"]["emotion_head"] == pytest.approx(one["distil"]["emotion_head"])
    for stage in one:
        assert two[stage]["processes"] == 2
        assert two[stage]["test"] == pytest.approx(one[stage]["test"], abs=2e-3)
    assert len((tmp_path / "two/timing/predictions-test.csv").read_text().splitlines()) == 1 + 8


def wait_for_a_peer(port, *arguments):
    os.environ.update(WORLD_SIZE="2", RANK="0", LOCAL_RANK="0", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    with pytest.raises(torch.distributed.DistError, match="Timed out"):
        train(*arguments)


def test_ddp_timeout_limits_the_wait_for_other_processes(processes, tmp_path, corpus_dir, backbone_dir):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = (port, tmp_path, corpus_dir, backbone_dir, *SETTINGS, "trainer.ddp_timeout=1")
    process = processes.Process(target=wait_for_a_peer, args=arguments)
    process.start()
    process.join(200)
    process.kill()
    assert process.exitcode == 0


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, corpus_dir, backbone_dir, monkeypatch):
    limits, step = resource.getrlimit(resource.RLIMIT_FSIZE), StageTrainer.training_step

    def filling(self, *args):
        if self.state.global_step == 5:  # from here, no file can grow large
            resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
        return step(self, *args)

    with monkeypatch.context() as patch:
        patch.setattr(StageTrainer, "training_step", filling)
        try:
            with pytest.raises(ValTimingError, match=r"cannot write a checkpoint, with \d+ MB free"):
                train(tmp_path, corpus_dir, backbone_dir, *TIMING_ONLY)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert last_checkpoint(tmp_path / "timing/checkpoints")[1].global_step == 4
    assert train(tmp_path, corpus_dir, backbone_dir, *TIMING_ONLY)["timing"]["steps"] == 8


def test_a_nan_loss_stops_the_run_before_it_is_saved(tmp_path, corpus_dir, backbone_dir, monkeypatch):
    step = StageTrainer.training_step

    def diverging(self, *args):
        if self.state.global_step == 5:
            self.model.classifier.bias.data.fill_(float("nan"))
        return step(self, *args)

    monkeypatch.setattr(StageTrainer, "training_step", diverging)
    with pytest.raises(ValTimingError, match="loss became nan by step 8"):
        train(tmp_path, corpus_dir, backbone_dir, *TIMING_ONLY)
    assert last_checkpoint(tmp_path / "timing/checkpoints")[1].global_step == 4


def test_a_second_run_in_the_same_folder_is_refused(tmp_path, corpus_dir, backbone_dir):
    with locked(tmp_path), pytest.raises(ValTimingError, match="another training run"):
        train(tmp_path, corpus_dir, backbone_dir)


def test_a_corrupt_clip_is_named(tmp_path, corpus_dir, backbone_dir):
    corpus = shutil.copytree(corpus_dir, tmp_path / "corpus")
    (corpus / "audio/3-3.wav").write_bytes(b"RIFF" + bytes(range(256)))
    with pytest.raises(ValTimingError, match=r"3-3\.wav.*corrupt"):
        train(tmp_path / "run", corpus, backbone_dir)
