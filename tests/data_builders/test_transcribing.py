"""Recordings with no transcript."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import try_to_load_from_cache

import speech
from valtiming.audio import load_audio
from valtiming.cli import main
from valtiming.data_builders.drafting import whisper
from valtiming.data_builders.drafting.replies import Utterance
from valtiming.data_builders.drafting.whisper import Transcriber
from valtiming.formats.tables import read_table

TINY = "openai/whisper-tiny"


@pytest.fixture
def label(tmp_path, monkeypatch):
    """In talk.wav, channel 0 speaks, channel 1 replies, and channel 0 goes on."""
    monkeypatch.chdir(tmp_path)
    turns = [np.concatenate([speech.utterance(turn), speech.silence(0.8)]) for turn in range(3)]
    speech.write("talk.wav", np.hstack([np.outer(np.eye(2)[turn % 2], samples) for turn, samples in enumerate(turns)]))
    return lambda *options: main(["data", "label", ".", "-o", "out.csv", "--overwrite", *options])


@pytest.fixture
def fake(monkeypatch):
    """A Whisper that writes channel 0's two utterances and then channel 1's, and records its calls."""
    fake = SimpleNamespace(language="ja", texts=["犬が死んだ", "うん", "それは大変だったね"], calls=[])

    def write(self, windows, language):
        fake.calls.append([len(window) for window in windows])
        return language or fake.language, fake.texts

    monkeypatch.setattr(Transcriber, "_write", write)
    return fake


def column(name):
    return [row[name] for row in read_table("out.csv").rows]


@pytest.mark.skipif(not try_to_load_from_cache(TINY, "model.safetensors"), reason=f"{TINY} has not been downloaded")
def test_real_whisper_gives_each_utterance_its_own_words(tmp_path, capsys):
    example = speech.DIALOGUE
    options = ["--whisper", TINY, "-o", str(tmp_path / "out.csv")]
    assert main(["data", "label", str(speech.write(tmp_path / "talk.wav", load_audio(example))), *options]) == 0
    assert "transcribing as en" in capsys.readouterr().err
    rows, truth = read_table(tmp_path / "out.csv").rows, read_table(example.with_suffix(".csv")).rows
    for row, line in zip(rows, truth, strict=True):
        found, said = (re.findall(r"[a-z]+", text.lower().replace("10", "ten")) for text in (row["text"], line["text"]))
        assert (found[0], found[-1]) == (said[0], said[-1])
    assert [row["label"] for row in rows if row["channel"] == "0"].count("validate") == 2


def test_a_window_holds_one_speaker_and_the_times_are_the_vads(label, fake):
    assert label() == 0
    assert fake.calls == [[2, 1]]
    assert column("text") == ["犬が死んだ", "それは大変だったね", "うん"]
    assert column("label") == ["validate", "non-validate", "non-validate"]
    assert float(column("end")[0]) == pytest.approx(len(speech.utterance(0)) / speech.RATE, abs=0.3)


def test_no_window_is_longer_than_whisper_takes_and_no_sample_is_lost(tmp_path):
    audio = speech.write(tmp_path / "a.wav", speech.silence(120))
    spans = [(0, 70), (70, 100), *((start, start + 1) for start in range(100, 120))]
    windows = list(whisper._windows(audio, [Utterance(audio, *span, "", "a") for span in spans]))
    lengths = [[len(clip.samples) for clip in window] for window in windows]
    assert all(sum(own) + whisper.PAUSE * (len(own) - 1) <= whisper.WINDOW for own in lengths)
    assert (len(windows), sum(map(sum, lengths))) == (5, 120 * speech.RATE)


def test_a_word_goes_to_the_clip_in_which_it_ends():
    words = [{"word": word, "end": end} for word, end in [(" Oh", 1.1), (".", 1.9), (" I", 1.9), (" see", 9)]]
    assert whisper._share_out(words, [speech.silence(1)] * 3) == ["Oh.", "I", "see"]


def test_a_window_that_whisper_does_not_finish_or_jumps_in_is_tried_again_in_parts(fake, tmp_path):
    mended, window = Transcriber(TINY, None, tmp_path)._mended, [speech.silence(seconds) for seconds in (2, 2, 0.5)]
    assert mended(window, ["no no no", "", ""], True, "en") == fake.texts
    fake.texts = ["found"]
    assert mended(window, ["first", "", ""], False, "en") == ["first", "found", ""]
    assert mended(window[:2], ["", ""], False, "en") == ["", ""]
    assert fake.calls == [[1, 2], [1]]


def test_nothing_is_transcribed_twice_unless_the_model_or_language_changes(label, fake):
    assert label("--only", "0") == label() == 0
    assert len(fake.calls) == 1
    assert label("--language", "ja") == label("--whisper", "another") == 0
    assert len(fake.calls) == 3


def test_an_interrupt_keeps_the_recordings_that_were_finished(label, fake, monkeypatch):
    speech.write("unfinished.wav", load_audio("talk.wav") / 2)
    write = Transcriber._write

    def interrupted(*arguments):
        if fake.calls:
            raise KeyboardInterrupt
        return write(*arguments)

    monkeypatch.setattr(Transcriber, "_write", interrupted)
    assert label() == 130
    monkeypatch.setattr(Transcriber, "_write", write)
    assert label() == 0
    assert (len(fake.calls), len(column("text"))) == (2, 6)


@pytest.mark.parametrize(
    ("options", "message"), [("--only Aiko", "speakers or channels are 0, 1"), ("--language jp", "no language 'jp'")]
)
def test_a_mistyped_option_is_refused_before_transcribing(label, fake, capsys, options, message):
    assert label(*options.split()) == 1
    assert message in capsys.readouterr().err
    assert not fake.calls


def test_stock_phrases_are_dropped(label, fake):
    fake.texts = ["はい。ご視聴ありがとうございました。", "Thanks for watching my dog.", "Oh. Thank you for watching!"]
    assert label() == 0
    assert column("text") == ["はい。", "Oh.", "Thanks for watching my dog."]


@pytest.mark.parametrize(("language", "warned"), [("de", True), ("ja", False)])
def test_a_language_that_the_phrase_list_lacks_gets_a_warning(label, fake, capsys, language, warned):
    fake.language = language
    for _ in ("transcribed", "kept"):
        assert label() == 0
        assert ("the phrase list has only Japanese and English" in capsys.readouterr().err) is warned


def test_a_whisper_that_cannot_be_loaded_is_reported_once(label, tmp_path, capsys):
    speech.write("more.wav", load_audio("talk.wav"))
    assert label("--whisper", str(tmp_path)) == 1
    assert capsys.readouterr().err.count("cannot load the Whisper model") == 1
