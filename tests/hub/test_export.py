import json
import shutil
from pathlib import Path
from statistics import median

import onnx
import pytest
from onnx.numpy_helper import to_array
from scipy.special import logit

import valtiming
from speech import DIALOGUE, RATE, monologue, utterance
from tiny import tiny_model
from valtiming import ValTimingError
from valtiming.audio.segments import read_segments
from valtiming.audio.utterances import find_utterances
from valtiming.cli import main
from valtiming.hub import export, onnx_graph
from valtiming.hub.rounding import round_weights
from valtiming.inference.backends import load_torch_model
from valtiming.inference.store import EXAMPLE, STARTER


@pytest.fixture(scope="module", params=["whisper", "hubert-group"])
def exported(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    compact = request.param == "whisper"
    names = ["compact"] if compact else ["emotion", "paralinguistic"]
    branch = {"pooling": "mean_std_recent", "layer_mix": compact}
    model = tiny_model(request.param, names, branch, window_seconds=2.0, shared_front_end=not compact)
    model.save_pretrained(folder / "source")
    assert main(["export", str(folder / "out"), "--model", str(folder / "source"), *["--half"] * compact]) == 0
    return folder / "out"


def test_onnx_equals_torch(exported):
    fast, exact = valtiming.load(exported), valtiming.load(exported, backend="torch")
    assert (fast.backend, exact.backend) == ("onnx", "torch")
    clips = [utterance(i) for i in range(4)] + [utterance(1)[5000:][:n] for n in (400, 7999, 8000, 8001, 8161, 16_000)]
    expected = [exact.score(clip, RATE) for clip in clips]
    assert [fast.score(clip, RATE) for clip in clips] == pytest.approx(expected, abs=0.03)
    assert max(expected) - min(expected) > 0.06
    heard = [[decision.probability for decision in one.detect(monologue(4), RATE)] for one in (fast, exact)]
    assert heard[0] == pytest.approx(heard[1], abs=0.03)


def test_whisper_beside_hubert_runs_in_onnx_too(tmp_path):
    tiny_model(("whisper", "hubert-layer"), calibration_scale=0.3).save_pretrained(tmp_path)
    export.export(tmp_path, tmp_path)
    fast, exact = valtiming.load(tmp_path, backend="onnx"), valtiming.load(tmp_path, backend="torch")
    for clip in (utterance(1)[5000:][:n] for n in (400, 7999, 8161, 24_000)):
        one, two = (detector.analyze(clip, RATE).embedding for detector in (fast, exact))
        assert abs(one - two).max() < 0.1 * abs(two).max()


def test_onnx_leans_to_neither_side(exported):
    fast, exact = valtiming.load(exported), valtiming.load(exported, backend="torch")
    clips = [clip for _, clip in read_segments(EXAMPLE, find_utterances(EXAMPLE))][1::2]  # those that set the offset
    assert abs(median(logit(fast.score(clip, RATE)) - logit(exact.score(clip, RATE)) for clip in clips)) < 1e-4


def test_the_starters_weights_lose_nothing_in_int8():
    stored = {tensor.name: to_array(tensor) for tensor in onnx.load(STARTER / "model.onnx").graph.initializer}
    matrices = [
        stored[name] * stored[name.replace("_quantized", "_scale")] for name in stored if name.endswith("_quantized")
    ]
    weights = load_torch_model(STARTER).encoders["compact"].layers[0].fc1.weight.detach().numpy().T
    assert min(abs(matrix - weights).max() for matrix in matrices if matrix.shape == weights.shape) < 1e-3


@pytest.mark.parametrize("rounded", [True, False])
def test_whispers_convolutions_run_in_int8_only_if_training_rounded_them(tmp_path, rounded):
    model = tiny_model("whisper", ["compact"], {"pooling": "mean_std", "layer_mix": True})
    if rounded:
        round_weights(model)
    model.save_pretrained(tmp_path / "source")
    folder = export.export(tmp_path / "source", tmp_path / "out", half=True)
    kinds = [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]
    assert kinds.count("Conv") == (2 if rounded else 4)  # two make the log-mel
    fast, exact = valtiming.load(folder), valtiming.load(folder, backend="torch")
    clips = [utterance(1)[5000:][:n] for n in (400, 7999, 8161, 16_000)]
    assert [fast.score(c, RATE) for c in clips] == pytest.approx([exact.score(c, RATE) for c in clips], abs=0.03)


def test_the_file_carries_the_threshold(exported):
    metadata = {entry.key: entry.value for entry in onnx.load(exported / "model.onnx").metadata_props}
    assert json.loads(metadata["threshold"]) == valtiming.load(exported).threshold


def test_the_file_holds_no_local_path(exported):
    assert b"site-packages" not in (exported / "model.onnx").read_bytes()


def test_onnx_from_other_weights_is_never_run(exported, tmp_path, caplog):
    folder = shutil.copytree(exported, tmp_path / "copy")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "threshold": 0.9}))
    detector = valtiming.load(folder)
    assert (detector.backend, detector.threshold) == ("onnx", 0.9)
    weights = bytearray((folder / "model.safetensors").read_bytes())
    weights[-4] ^= 1
    (folder / "model.safetensors").write_bytes(weights)
    assert valtiming.load(folder).backend == "torch"
    assert "other weights" in caplog.text
    with pytest.raises(ValTimingError, match="no current ONNX"):
        valtiming.load(folder, backend="onnx")


def test_export_fails_and_leaves_nothing_if_onnx_disagrees(exported, tmp_path, monkeypatch):
    config = json.loads((exported / "config.json").read_text())
    other = shutil.copytree(exported, tmp_path / "other")
    (other / "config.json").write_text(json.dumps({**config, "calibration_bias": 3.0}))
    stale = load_torch_model(exported)
    monkeypatch.setattr(onnx_graph, "write_onnx", lambda _, *rest, write=onnx_graph.write_onnx: write(stale, *rest))
    with pytest.raises(ValTimingError, match="disagrees"):
        export.export(other, tmp_path / "out", [DIALOGUE])
    assert [path.name for path in tmp_path.iterdir()] == ["other"]


def test_export_keeps_out_of_a_folder_in_use(model_dir, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValTimingError, match="not empty"):
        export.export(model_dir, tmp_path)


@pytest.mark.parametrize("kinds", [["whisper", "bert"], ["modernbert"]], ids=["both", "words"])
def test_the_words_run_in_onnx_as_in_torch(tmp_path, kinds):
    model = tiny_model(
        kinds, ["compact", "words"][-len(kinds) :], calibration_alone={"words": [0.5, 0.3]} if len(kinds) > 1 else None
    )
    model.save_pretrained(tmp_path / "source")
    folder = export.export(tmp_path / "source", tmp_path / "out")
    fast, exact = valtiming.load(folder), valtiming.load(folder, backend="torch")
    assert (fast.backend, fast.hears_voice, fast.reads_words) == ("onnx", len(kinds) > 1, True)
    for text in ("a", "My mother died.", "つらかった", "so " * 200):
        one, two = (detector.analyze(utterance(1), RATE, text) for detector in (fast, exact))
        for part in ("probability", "voice_probability", "words_probability"):
            assert getattr(one, part) == pytest.approx(getattr(two, part), abs=0.03)
    (folder / "words.onnx").unlink()
    assert valtiming.load(folder).backend == "torch"


def test_current_onnx_files_are_copied_and_a_damaged_one_is_made_again(exported, tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(export, "add_onnx", lambda folder, clips: made.append(folder))
    copy = export.export(exported, tmp_path / "copy")
    assert not made and {path.name: path.read_bytes() for path in copy.iterdir()} == {
        path.name: path.read_bytes() for path in exported.iterdir() if path.is_file()
    }
    (copy / "model.onnx").write_bytes(b"cut short")
    assert made == [export.export(copy, copy)]


def test_a_model_of_an_earlier_format_is_saved_anew(tmp_path, monkeypatch):
    made, old = [], Path(__file__).parents[1] / "model/format-2/compact"
    assert valtiming.load(old).backend == "onnx"
    monkeypatch.setattr(export, "add_onnx", lambda folder, clips: made.append(folder))
    config = json.loads((export.export(old, tmp_path / "new") / "config.json").read_text())
    assert made and "AutoProcessor" in config["auto_map"]


def test_the_starter_holds_all_the_remote_code():
    assert {path.name for path in STARTER.glob("*.py")} == {path.name for path in export.PACKAGE.glob("*_valtiming.py")}
