"""Telling speakers apart by their channels."""

import numpy as np
import pytest
from scipy.signal import fftconvolve

from encoding import encode
from speech import DIALOGUE, LINES, RATE, write
from valtiming.audio import load_audio, vad
from valtiming.audio.channels import route
from valtiming.audio.samples import in_blocks
from valtiming.audio.utterances import find_utterances

LEFT, RIGHT = load_audio(DIALOGUE)
BOTH = LEFT + RIGHT


def assert_turns(path, channels=(0, 1), after=0):
    found = [segment for segment in find_utterances(path) if segment.start > after]
    assert [segment.channel for segment in found] == [channels[int(line["channel"])] for line in LINES]
    assert [segment.end - after for segment in found] == pytest.approx([float(line["end"]) for line in LINES], abs=0.3)


def music(seconds, pitch):
    time = np.arange(seconds * RATE) / RATE
    return 0.4 * np.sin(2 * np.pi * pitch * time) * np.exp(-8 * (time % 0.5))


def in_a_room(samples, seed):
    response = np.random.default_rng(seed).normal(size=RATE // 4) * np.logspace(0, -3, RATE // 4)
    response /= np.linalg.norm(response)
    response[40] = 1
    return fftconvolve(samples, response / 2**0.5)[: len(samples)]


def microphones(bleed, left_db, right_db):
    return np.stack([LEFT + bleed * RIGHT, RIGHT + bleed * LEFT]) * 10 ** (np.array([[left_db], [right_db]]) / 20) / 2


@pytest.mark.parametrize(
    ("bleed", "left_db", "right_db"), [(0.25, 0, -12), (0.25, -12, 0), (0.15, 0, -25), (0.03, -30, 0), (0.25, -45, -45)]
)
def test_unequal_or_low_gain_keeps_each_speaker_on_one_channel(tmp_path, bleed, left_db, right_db):
    assert_turns(write(tmp_path / "a.wav", microphones(bleed, left_db, right_db), subtype="PCM_24"))


def test_unequal_gain_in_a_room(tmp_path):
    heard = np.stack([LEFT + in_a_room(RIGHT, 0) / 6, (RIGHT + in_a_room(LEFT, 1) / 6) / 5])
    assert_turns(write(tmp_path / "a.wav", heard))


@pytest.mark.parametrize(("pitches", "right_db"), [((220, 220), 0), ((220, 330), -12), ((0, 220), 0)])
def test_long_music_does_not_hide_the_speakers(tmp_path, pitches, right_db):
    waiting = np.stack([music(150, pitch) for pitch in pitches])
    assert_turns(write(tmp_path / "a.wav", np.hstack([waiting, microphones(0.1, 0, right_db)])), after=150)


def test_an_announcement_on_both_channels_is_heard_once(tmp_path):
    path = write(tmp_path / "a.wav", np.hstack([np.stack([BOTH, BOTH]), np.stack([LEFT, RIGHT])]))
    assert_turns(path, after=len(BOTH) / RATE)
    assert len(find_utterances(path)) == 2 * len(LINES)


def test_two_microphones_that_both_hear_everyone_are_mixed(tmp_path):
    heard = np.stack([BOTH + in_a_room(BOTH, 0) / 2, (BOTH + in_a_room(BOTH, 1) / 2) * 0.7]) / 2
    assert_turns(write(tmp_path / "a.wav", heard), (None, None))


def test_wide_music_does_not_split_one_voice(tmp_path):
    intro = np.stack([music(30, 220), np.roll(music(30, 330), RATE // 4)])
    assert_turns(write(tmp_path / "a.wav", np.hstack([intro, np.stack([BOTH, BOTH])])), (None, None), after=30)


def test_one_speakers_bleed_is_not_taken_for_a_quiet_second_speaker(tmp_path):
    found = find_utterances(write(tmp_path / "a.wav", np.stack([BOTH, in_a_room(BOTH, 0) / 8])))
    assert [segment.channel for segment in found] == [0] * len(LINES)


def test_a_track_for_each_speaker(tmp_path):
    assert_turns(encode(tmp_path / "a.mp4", "aac", LEFT, RIGHT))


def test_a_stereo_track_for_each_speaker(tmp_path):
    assert_turns(encode(tmp_path / "a.mkv", "aac", np.stack([LEFT, LEFT]), np.stack([RIGHT, 0.8 * RIGHT])), (0, 2))


def test_a_track_that_mixes_the_others_doubles_nobody(tmp_path):
    assert len(find_utterances(encode(tmp_path / "a.mkv", "flac", BOTH, LEFT, RIGHT))) == len(LINES)


def test_a_plain_dialogue_is_settled_early():
    blocks = in_blocks(np.tile(np.stack([LEFT, RIGHT]), 12))
    assert route(blocks).channels == (0, 1)
    assert len(list(blocks)) > 20


def test_ordinary_stereo_is_surveyed_with_little_of_the_vad(monkeypatch):
    frames, silero = [], vad.silero
    monkeypatch.setattr(vad, "silero", lambda rows, *state: frames.append(len(rows)) or silero(rows, *state))
    assert route(in_blocks(np.tile(np.stack([BOTH, BOTH]), 12))).channels == (0,)
    assert 0 < sum(frames) * vad.FRAME < 3 * len(BOTH)


@pytest.mark.parametrize("length", [0, 1, 2048, 3 * RATE])
@pytest.mark.parametrize("channel", ["auto", "mix", "separate", 1])
def test_silence_of_any_length_can_be_routed(length, channel):
    expected = {"separate": (0, 1), 1: (1,)}.get(channel, (0,))
    assert route([np.zeros((2, length), np.float32)], channel).channels == expected
