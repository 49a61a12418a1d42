import numpy as np
import pytest

from runs import TIMING_ONLY, train
from speech import RATE, silence, utterance, write
from valtiming import ValTimingError
from valtiming.data_builders.schema import Row
from valtiming.hearing_valtiming import Hearing
from valtiming.train.data.augment import augment
from valtiming.train.data.clips import ClipReader
from valtiming.train.recipes.settings import Augment

CHANGES = [name for name in Augment.model_fields if name not in ("share", "copies", "rooms", "noises")]


def altered(clip, seed=3, **settings):
    return augment(clip, Augment(**dict.fromkeys(CHANGES, 0.0) | settings), np.random.default_rng(seed), utterance)


@pytest.mark.parametrize("change", CHANGES)
def test_each_augmentation_alters_a_clip_and_keeps_it_usable(change):
    for clip in (utterance(1), utterance(1)[9000:9400]):
        result = altered(clip, **{change: 1.0})
        assert result.dtype == np.float32 and np.isfinite(result).all() and len(result) >= 400
        assert len(clip) == 400 or not np.array_equal(result, clip)


def test_real_rooms_and_noise_are_used_at_any_rate_and_in_any_folder(tmp_path):
    echo, clip = silence(0.2), utterance(1)
    echo[[800, 2400]] = 0.8, 0.4
    write(tmp_path / "rooms/hall/Left.WAV", echo, 48_000)
    write(tmp_path / "hum.flac", np.sin(np.arange(RATE) * 2 * np.pi * 6000 / RATE) / 2, 44_100)
    (tmp_path / "rooms/README.txt").write_text("recorded in 2024")
    twice = np.convolve(clip, echo[784:])[: len(clip)]
    rooms = [altered(clip, seed, reverb=1, rooms=str(tmp_path / "rooms"))[: len(clip)] for seed in range(8)]
    assert 2 <= sum(np.corrcoef(room, twice)[0, 1] > 0.9 for room in rooms) <= 6
    noises = [altered(clip, seed, noise=1, noises=str(tmp_path / "hum.flac")) - clip for seed in range(8)]
    assert 2 <= sum(abs(np.fft.rfft(noise[:RATE])).argmax() == 6000 for noise in noises) <= 6


@pytest.mark.parametrize(("name", "message"), [("", "no audio files"), ("nope", "No such file"), ("0.wav", "silent")])
def test_unusable_rooms_are_refused_before_training(name, message, corpus_dir, backbone_dir, tmp_path):
    (rooms := tmp_path / "rooms").mkdir()
    if name.endswith(".wav"):
        write(rooms / name, silence(1))
    with pytest.raises(ValTimingError, match=message):
        train(tmp_path / "run", corpus_dir, backbone_dir, *TIMING_ONLY, f"timing.augment.rooms={rooms / name}")
    assert not (tmp_path / "run/timing").exists()


def test_a_kept_copy_is_not_reused_with_other_noise_or_other_voices(tmp_path):
    rows = [Row(str(write(tmp_path / f"{index}.wav", utterance(index))), "") for index in range(3)]

    def key(training_rows):
        return ClipReader(None, Hearing(6), Augment(babble=1, noises=str(tmp_path)), 0, training_rows).key(rows[0], 1)

    before = key(rows)
    assert key(rows) == before != key(rows[:2])
    write(tmp_path / "more.wav", utterance())
    assert key(rows) != before
