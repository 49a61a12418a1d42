"""A text branch: what it reads, and how it joins the voice."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.special import expit, logit
from tokenizers import Tokenizer

import valtiming
from speech import DIALOGUE, RATE, utterance
from tiny import tiny_model
from valtiming import Segment, ValTimingError
from valtiming.fusion_valtiming import FUSIONS
from valtiming.inference.backends import load_torch_model
from valtiming.processing_valtiming import ValTimingProcessor

CLIPS = [utterance(0)[:19_000], utterance(1)[:8_001], utterance(2)[:12_000]]
TEXTS = ["my mother died last week", "a table for two", "つらかった"]


def both(kind="bert", **config):
    return tiny_model(["whisper", kind], ["compact", "words"], **config)


@torch.no_grad()
def scores(model, **inputs):
    return model(**model.text_encoder.processor(**inputs, return_tensors="pt")).logits.softmax(-1)[:, 1].numpy()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("both")
    both(emotions=["anger", "joy"], calibration_alone={"voice": [0.5, 1], "words": [2, -1]}).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("kind", "fusion"), [("modernbert", "concat"), *(("bert", fusion) for fusion in FUSIONS)])
def test_a_row_of_a_mixed_batch_scores_as_it_does_alone(kind, fusion):
    model = both(kind, fusion=fusion)
    audio, text = [*CLIPS, None, np.zeros(900), CLIPS[0], None], [*TEXTS[:2], None, TEXTS[2], TEXTS[0], "привет", "?"]
    alone = [{"audio": CLIPS[0], "text": TEXTS[0]}, {"audio": CLIPS[1], "text": TEXTS[1]}, {"audio": CLIPS[2]}]
    alone += [{"text": TEXTS[2]}, {"text": TEXTS[0]}, {"audio": CLIPS[0]}]
    expected = [scores(model, **inputs)[0] for inputs in alone]
    assert scores(model, audio=audio, text=text) == pytest.approx([*expected, 0], abs=1e-4)
    assert len({round(float(logit(score)), 3) for score in expected}) == 6


@pytest.mark.parametrize("fusion", FUSIONS)
def test_a_missing_input_takes_no_part_in_the_answer_or_in_training(fusion):
    model = both(fusion=fusion)
    inputs = model.text_encoder.processor(audio=CLIPS[:2], text=[None, None], return_tensors="pt")
    model(**inputs, labels=torch.tensor([0, 1])).loss.backward()
    assert all(weight.grad is None or not weight.grad.any() for weight in model.branches["words"].parameters())
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)
    assert model.branches["compact"].projection.weight.grad.any()


def test_each_input_alone_has_its_own_calibration():
    plain, calibrated = both(), both(calibration_alone={"voice": [0.5, 1], "words": [2, -1]})
    inputs = {"audio": [CLIPS[0], CLIPS[0], None], "text": [TEXTS[0], None, TEXTS[0]]}
    expected = expit(logit(scores(plain, **inputs)) * [1, 0.5, 2] + [0, 1, -1])
    assert scores(calibrated, **inputs) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "variants",
    [
        [
            "I don't know, it's awful!",
            "i dont know its awful",
            "  Ｉ DON’T KNOW—It’s\tawful 😢\n",
        ],
        [
            "はは が、なくなりました。",
            "ははがなくなりました",
            "はは　が なくなり まし た！",
            "ははか\u3099なくなりました",
        ],
    ],
)
def test_case_punctuation_and_spacing_change_no_token(folder, variants):
    processor, plain = ValTimingProcessor.from_pretrained(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    rows = [read(text) for text in variants for read in (processor.token_ids, lambda text: plain.encode(text).ids)]
    assert len(rows[0]) > 10 and all(row == rows[0] for row in rows)


def test_long_text_keeps_its_end_and_an_unknown_script_is_missing(folder):
    read = ValTimingProcessor.from_pretrained(folder).token_ids
    long = read("so " * 1_000_000 + TEXTS[0] + " " * 10_000)
    assert len(long) == 128 and long[0] == read("a")[0] and long[-10:] == read(TEXTS[0])[-10:]
    assert [read(text) for text in (None, "", " ?! ", "ok, у меня умерла мама", "แม่ของฉันเสียแล้ว", "\ud800")] == [[]] * 6
    assert read("my friend Оля died")


def test_the_detector_says_what_the_voice_and_the_words_each_gave(folder):
    detector, model = valtiming.load(folder), load_torch_model(folder)
    reading = detector.analyze(CLIPS[0], RATE, text=TEXTS[0])
    expected = scores(model, audio=[CLIPS[0], CLIPS[0], None], text=[TEXTS[0], None, TEXTS[0]])
    assert [reading.probability, reading.voice_probability, reading.words_probability] == pytest.approx(expected, 1e-4)
    voice, words = detector.analyze(CLIPS[0], RATE, text="привет"), detector.analyze(text=TEXTS[0])
    assert (voice.probability, voice.words_probability) == (reading.voice_probability, None)
    assert (words.probability, words.voice_probability, words.emotion) == (reading.words_probability, None, None)
    assert reading.emotions == voice.emotions
    first, second = detector.detect(DIALOGUE, segments=[Segment(0, 2.8, 5.7, text=TEXTS[0]), Segment(0, 9, 12)])
    assert (first.words_probability, second.words_probability) == (words.probability, None)
    for bad in ({}, {"text": "привет"}, {"text": TEXTS}):
        with pytest.raises(ValTimingError):
            detector.score(**bad)


def test_an_input_that_the_model_has_no_branch_for_gets_one_notice(model_dir, tmp_path, caplog):
    voice = valtiming.load(model_dir)
    assert {voice.score(CLIPS[0], RATE, text) for text in TEXTS} == {voice.score(CLIPS[0], RATE)}
    tiny_model("bert", ["words"]).save_pretrained(tmp_path)
    words = valtiming.load(tmp_path)
    assert {words.score(clip, RATE, TEXTS[0]) for clip in CLIPS} == {words.score(text=TEXTS[0])}
    assert [caplog.text.count(part) for part in ("no text branch", "no speech branch", "mother")] == [1, 1, 0]
    for listen in (lambda: words.stream(RATE), lambda: words.detect(DIALOGUE)):
        with pytest.raises(ValTimingError, match="reads only words"):
            listen()
    (tmp_path / "tokenizer_config.json").unlink()
    with pytest.raises(ValTimingError, match="tokenizer's files are missing"):
        valtiming.load(tmp_path)


PLAIN = """
import json, sys
sys.modules["valtiming"] = None
import numpy as np
from transformers import AutoModel, AutoProcessor, AutoTokenizer
source, voice_only, copy = sys.argv[1:]
AutoModel.from_pretrained(source, trust_remote_code=True).save_pretrained(copy)
AutoProcessor.from_pretrained(copy, trust_remote_code=True).save_pretrained(copy + "-processor")
clip, found = np.load(copy + ".npy"), []
for folder, processor in ((copy, copy + "-processor"), (voice_only, voice_only)):
    inputs = AutoProcessor.from_pretrained(processor, trust_remote_code=True)(audio=[clip], text=["Oh no"], return_tensors="pt")
    found.append(AutoModel.from_pretrained(folder, trust_remote_code=True)(**inputs))
inputs = AutoTokenizer.from_pretrained(copy, trust_remote_code=True)(["Oh no", "a longer one"], padding=True, return_tensors="pt")
found.append(AutoModel.from_pretrained(copy, trust_remote_code=True)(**inputs))
print(json.dumps([output.logits.softmax(-1)[0, 1].item() for output in found]))
"""  # noqa: E501


def test_plain_transformers_loads_saves_and_agrees_without_valtiming(folder, model_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    np.save(tmp_path / "copy.npy", CLIPS[0])
    command = [sys.executable, "-c", PLAIN, folder, model_dir, tmp_path / "copy"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    reading, voice = valtiming.load(folder).analyze(CLIPS[0], RATE, "Oh no"), valtiming.load(model_dir)
    expected = [reading.probability, voice.score(CLIPS[0], RATE), reading.words_probability]
    assert json.loads(result.stdout) == pytest.approx(expected, abs=1e-4)
    assert result.stderr.count("UserWarning: This model has no text branch") == 1
