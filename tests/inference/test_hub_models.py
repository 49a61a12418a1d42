"""A Hub model's weights are downloaded only when torch will run them."""

import hashlib
import json
import shutil
from fnmatch import fnmatch
from types import SimpleNamespace

import huggingface_hub
import pytest

import valtiming
from valtiming.inference.store import STARTER


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A Hub that holds the starter as me/mine. `cache` shows what was downloaded."""
    hub = SimpleNamespace(repo=shutil.copytree(STARTER, tmp_path / "repo"), cache=tmp_path / ("a" * 40), online=True)
    hub.cache.mkdir()

    def snapshot(model, allow_patterns):
        for file in hub.repo.glob("*.*"):
            if hub.online and any(fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, hub.cache)
        return hub.cache

    def info(model, revision, files_metadata):
        assert hub.online and revision == hub.cache.name and files_metadata
        sums = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in hub.repo.glob("*.*")}
        return SimpleNamespace(
            siblings=[SimpleNamespace(rfilename=name, lfs=SimpleNamespace(sha256=sums[name])) for name in sums]
        )

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda model, name: snapshot(model, [name]) / name)
    monkeypatch.setattr(huggingface_hub, "model_info", info)
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *names: tmp_path / "assets")
    return hub


def test_onnx_comes_alone_and_then_loads_offline(hub):
    assert valtiming.load("me/mine").backend == "onnx"
    assert not list(hub.cache.glob("*.safetensors"))
    hub.online = False
    assert valtiming.load("me/mine").backend == "onnx"


def test_weights_that_changed_after_the_export_are_fetched_and_used(hub):
    from safetensors.numpy import load_file, save_file

    shard = next(path for path in hub.repo.glob("*.safetensors") if "classifier.bias" in load_file(path))
    weights = load_file(shard)
    save_file(weights | {"classifier.bias": weights["classifier.bias"] + 1}, shard)
    assert valtiming.load("me/mine").backend == "torch"


def test_an_edited_calibration_is_noticed_without_the_weights(hub):
    config = json.loads((hub.repo / "config.json").read_text())
    (hub.repo / "config.json").write_text(json.dumps(config | {"calibration_bias": 1.5}))
    assert valtiming.load("me/mine").backend == "torch"
