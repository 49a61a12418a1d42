import json
import subprocess
import sys
from functools import partial, reduce

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import erf, expit, softmax
from transformers import WhisperFeatureExtractor

from speech import utterance
from tiny import ENCODERS, padded, tiny_model
from valtiming.configuration_valtiming import FORMAT_VERSION, ValTimingConfig
from valtiming.hearing_valtiming import add_block
from valtiming.modeling_valtiming import ValTimingModel, sums_of
from valtiming.pooling_valtiming import Pooling, frame_sums

CLIPS = [torch.from_numpy(utterance(i)[:n]) for i, n in enumerate((19_000, 8_001, 400, 17_500))]


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


def logits(model, clips=CLIPS):
    values, mask = padded(clips)
    return model(values + 0.3 * (1 - mask), attention_mask=mask).logits  # padding is not even zero


def linear(layer, x):
    return x @ layer.weight.numpy().T + layer.bias.numpy()


@pytest.mark.parametrize("kind", [*ENCODERS, ("whisper", "hubert-layer")])
@pytest.mark.parametrize("branch", [{}, {"pooling": "mean_std", "layer_mix": True}, {"layer_mix": "concat"}])
def test_batched_equals_single(kind, branch):
    model = tiny_model(kind, branch=branch)
    alone = torch.cat([model(clip[None]).logits for clip in CLIPS])
    assert alone.std(0).min() > 0.01
    torch.testing.assert_close(logits(model), alone, atol=2e-4, rtol=0)


@pytest.mark.parametrize("kind", [kind for kind in ENCODERS if kind != "whisper"])
def test_an_encoder_gives_what_transformers_own_forward_gives(kind):
    encoder, clip = tiny_model(kind).encoders["emotion"], CLIPS[0]
    stock = encoder.model(((clip - clip.mean()) / (clip.var(correction=0) + 1e-7).sqrt())[None]).last_hidden_state
    ours = encoder([clip])[0]["hidden_states"][-1]
    torch.testing.assert_close(ours, stock[0], atol=1e-4, rtol=0)
    assert encoder.frame_count(len(clip)) == stock.shape[1] == (len(clip) - 400) // 320 + 1


def test_a_block_gives_what_whispers_own_forward_gives():
    encoder = tiny_model("whisper").encoders["emotion"]
    block = CLIPS[0][: encoder.block_samples]
    stock = encoder.model(encoder.log_mel(block[None])).last_hidden_state
    torch.testing.assert_close(encoder([block])[0]["hidden_states"][-1], stock[0], atol=1e-5, rtol=0)


def test_the_log_mel_is_whispers_up_to_a_constant():
    block = CLIPS[0][4000:12000] - CLIPS[0][4000:12000].mean()
    stock = WhisperFeatureExtractor()(block.numpy(), sampling_rate=16_000, padding="longest").input_features[0].T
    ours = tiny_model("whisper").encoders["emotion"].log_mel(block[None])[0].T.numpy()
    above_floor = ours[2:-2, :76] > ours.min() + 0.01
    assert above_floor.mean() > 0.3
    assert (ours - stock)[2:-2, :76][above_floor].std() < 1e-3


@pytest.mark.parametrize("fusion", ["concat", "attention", "gated", "mha"])
def test_the_head_is_section_2_3_worked_out_in_numpy(fusion):
    model, clip = tiny_model(fusion=fusion, trim=False), CLIPS[0]
    embeddings = []
    for branch in model.branches.values():
        frames = branch.encoder.model(((clip - clip.mean()) / clip.std(correction=0))[None]).last_hidden_state[0]
        projected = linear(branch.projection, frames.numpy().mean(0))
        embeddings.append(projected * (1 + erf(projected / np.sqrt(2))) / 2)
    h = np.stack(embeddings)
    if fusion == "concat":
        fused = np.concatenate(h)
    elif fusion == "attention":
        fused = softmax(linear(model.fusion.score[2], np.tanh(linear(model.fusion.score[0], h)))[:, 0]) @ h
    elif fusion == "gated":
        gate = expit(linear(model.fusion.gate, np.concatenate(h)))
        fused = gate * h[0] + (1 - gate) * h[1]
    else:
        attention = model.fusion.attention
        q, k, v = np.split(h @ attention.in_proj_weight.numpy().T + attention.in_proj_bias.numpy(), 3, axis=1)
        heads = [softmax(q[:, i : i + 4] @ k[:, i : i + 4].T / 2, axis=1) @ v[:, i : i + 4] for i in range(0, 16, 4)]
        fused = linear(attention.out_proj, np.concatenate(heads, axis=1)).mean(0)
    expected = linear(model.classifier, fused)
    output = model(clip[None], labels=torch.tensor([1]))
    np.testing.assert_allclose(output.logits[0], expected, atol=1e-3)
    assert output.loss.item() == pytest.approx(-np.log(softmax(expected)[1]), abs=1e-3)


def test_a_layer_mix_weights_each_layers_mean_and_deviation():
    branch = tiny_model("hubert-group", branch={"pooling": "mean_std", "layer_mix": True}).branches["emotion"]
    encoded = branch.encoder(CLIPS[:1])
    layers = [state.numpy() for state in encoded[0]["hidden_states"][1:]]
    pooled = [np.concatenate([layer.mean(0), np.sqrt(layer.var(0) + 1e-4)]) for layer in layers]
    ours = branch.pooling(sums_of(encoded))[0]
    np.testing.assert_allclose(ours, softmax(branch.pooling.layer_weights.numpy()) @ pooled, atol=1e-3)


def test_recent_pooling_adds_how_the_end_differs_and_is_the_same_block_by_block():
    frames = torch.randn(130, 32, generator=torch.Generator().manual_seed(0))
    pooling, sums = Pooling("mean_std_recent", 32, 1, False), partial(frame_sums, kind="mean_std_recent")
    ending = np.average(frames, axis=0, weights=0.98 ** np.arange(129, -1, -1)) - frames.numpy().mean(0)
    np.testing.assert_allclose(pooling(sums(frames)[None, None])[0, 64:], ending, atol=1e-5)
    np.testing.assert_allclose(reduce(add_block, map(sums, frames.split(50))), sums(frames), atol=1e-4)


@pytest.mark.parametrize(("pooling", "differs"), [("mean_std", False), ("mean_std_recent", True)])
def test_only_recent_pooling_tells_the_order_of_blocks(pooling, differs):
    model, halves = tiny_model("whisper", ["compact"], {"pooling": pooling}, trim=False), CLIPS[0][:16_000].view(2, -1)
    one, other = model(torch.stack([halves.flatten(), halves.flip(0).flatten()])).embedding
    assert ((one - other).abs().max() > 0.01) == differs


def test_concatenated_layers_are_standardised_side_by_side():
    branch = tiny_model("hubert-group", branch={"layer_mix": "concat"}).branches["emotion"]
    sums = sums_of(encoded := branch.encoder(CLIPS))
    means = np.array([[state.numpy().mean(0) for state in clip["hidden_states"][1:]] for clip in encoded])
    np.testing.assert_allclose(branch.pooling(sums), means.reshape(4, 64) / 2, atol=1e-3)
    branch.pooling.standardize(sums)
    pooled = 2 * branch.pooling(sums).numpy()
    np.testing.assert_allclose(pooled.mean(0), 0, atol=1e-4)
    assert 0.8 < np.median(pooled.std(0)) < 1


def test_calibration_and_threshold_are_applied_in_forward():
    raw = logits(tiny_model()).diff()[:, 0]
    expected = (2 * raw - 1).sigmoid()
    model = tiny_model(calibration_scale=2.0, calibration_bias=-1.0, threshold=expected.mean().item())
    output = model(*padded(CLIPS))
    torch.testing.assert_close(output.logits.softmax(-1)[:, 1], expected, atol=1e-4, rtol=0)
    assert output.validate.tolist() == (expected >= expected.mean()).tolist()


def test_the_hub_files_and_the_package_agree_on_the_format():
    from valtiming.inference import store

    assert FORMAT_VERSION == store.FORMAT_VERSION


@pytest.mark.parametrize("kind", ["hubert-group", "wavlm-layer", "whisper"])
def test_reloaded_equals_saved(kind, tmp_path):
    model = tiny_model(kind, branch={"layer_mix": True}, fusion="mha", shared_front_end=True, threshold=0.7)
    model.save_pretrained(tmp_path)
    reloaded = ValTimingModel.from_pretrained(tmp_path)
    torch.testing.assert_close(logits(reloaded), logits(model))
    assert reloaded.config.threshold == 0.7
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".py", ".safetensors"}
    assert len({path.stat().st_mode for path in tmp_path.glob("*")}) == 1  # whoever can read one can read all


def test_bad_settings_and_clips_are_refused():
    with pytest.raises(ValueError, match="fusion must be"):
        tiny_model(fusion="sum")
    with pytest.raises(ValueError, match="two branches"):
        tiny_model(names=["one"], fusion="gated")
    with pytest.raises(ValueError, match="vit is not an audio encoder"):
        ValTimingModel(ValTimingConfig([{"name": "one", "encoder": {"model_type": "vit"}}]))
    with pytest.raises(ValueError, match="format version"):
        ValTimingConfig(format_version=FORMAT_VERSION + 1)
    with pytest.raises(ValueError, match="400 samples"):
        tiny_model()(torch.ones(1, 399))


REMOTE = """
import json, sys
sys.modules["valtiming"] = None  # importing it now fails, as where it is not installed
import numpy as np, torch
from transformers import AutoFeatureExtractor, AutoModel, AutoModelForAudioClassification, pipeline
folder, clips = sys.argv[1], list(np.load(sys.argv[2]).values())
inputs = AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=True)(
    clips, sampling_rate=16000, padding=True, return_tensors="pt")
results = [auto.from_pretrained(folder, trust_remote_code=True)(**inputs).logits.softmax(-1)[:, 1].tolist()
           for auto in (AutoModel, AutoModelForAudioClassification)]
answers = pipeline("audio-classification", folder, trust_remote_code=True)(clips, batch_size=2)
print(json.dumps([*results, [next(a["score"] for a in answer if a["label"] == "validate") for answer in answers]]))
"""


def test_a_saved_folder_works_where_valtiming_is_not_installed(model_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    np.savez(tmp_path / "clips.npz", *(clip.numpy() for clip in CLIPS))
    command = [sys.executable, "-c", REMOTE, model_dir, tmp_path / "clips.npz"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    expected = logits(ValTimingModel.from_pretrained(model_dir)).softmax(-1)[:, 1]
    np.testing.assert_allclose(json.loads(result.stdout), [expected.tolist()] * 3, atol=1e-4)


@pytest.mark.parametrize("kind", ["hubert-group", "hubert-layer", "whisper"])
@pytest.mark.parametrize("depth", [1, 2])
def test_shared_layers_are_stored_once(kind, depth, tmp_path):
    model = tiny_model(kind, branch={"layer_mix": "concat"})
    first, second = model.encoders.values()
    for one, two in zip(first.below(depth).values(), second.below(depth).values(), strict=True):
        two.load_state_dict(one.state_dict())
    expected = logits(model)
    model.share(True, depth)
    model.save_pretrained(tmp_path)
    reloaded, report = ValTimingModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    torch.testing.assert_close(logits(reloaded), expected)
    own = {name for name in load_file(tmp_path / "model.safetensors") if "paralinguistic.encoder" in name}
    assert bool(own) == (depth == 1) and not [name for name in own if "layers.0" in name]
    reloaded.load_state_dict(model.state_dict())

    reloaded.share(False, 0)
    assert not set.intersection(*(set(encoder.parameters()) for encoder in reloaded.encoders.values()))
    torch.testing.assert_close(logits(reloaded), expected)
