"""Clocks, tracks, damage and less common formats: every sound stays where a player has it."""

import os
import signal
from functools import cache

import numpy as np
import pytest
from scipy.signal import correlate

from encoding import encode
from speech import RATE, monologue, utterance, write
from valtiming import ValTimingError
from valtiming.audio import load_audio, timeline
from valtiming.audio.decoding import AUDIO_SUFFIXES, probe, read_blocks
from valtiming.audio.samples import as_channels
from valtiming.cli import main

SPEECH = monologue(3)
SECONDS = len(SPEECH) / RATE
LAST = utterance(2)[:RATE]


@cache
def _true_place():
    return correlate(SPEECH, LAST, "valid").argmax()


def delay(path, channel=0, after=0.0):
    """How much later than in SPEECH the last line is heard. Also holds `probe` to what decoding gives."""
    samples, info = load_audio(path), probe(path)
    assert (info.channels, info.seconds) == (len(samples), pytest.approx(samples.shape[1] / RATE, abs=0.05))
    start = int(after * RATE)
    return (start + correlate(samples[channel, start:], LAST, "valid").argmax() - _true_place()) / RATE


def damage(path, share=0.08, filler=bytes):
    data = bytearray(path.read_bytes())
    start, count = int(0.4 * len(data)), int(share * len(data))
    data[start : start + count] = filler(count)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wma", "wmav2"),
        ("a.mov", "pcm_s16le"),
        ("a.mkv", "flac"),
        ("a.avi", "libmp3lame"),
        ("a.ts", "mp2"),
        ("a.mpg", "mp2"),
        ("a.flv", "aac"),
        ("a.3gp", "aac"),
        ("a.aac", "aac"),
        ("a.ac3", "ac3"),
        ("a.caf", "alac"),
        ("a.wv", "wavpack"),
    ],
)
def test_a_less_common_format_is_listed_and_read_without_a_notice(tmp_path, caplog, name, codec):
    path = encode(tmp_path / name, codec, SPEECH, rate=48_000, bit_rate=64_000)
    assert path.suffix in AUDIO_SUFFIXES
    assert delay(path) == pytest.approx(0, abs=0.05)
    assert not caplog.messages


def test_sphere(tmp_path):
    assert delay(write(tmp_path / "a.sph", SPEECH, format="NIST")) == 0


def test_the_pauses_of_an_amr_recorder_keep_their_length(tmp_path, caplog):
    voiced = b"".join(b"\x3c" + np.random.default_rng(seed).bytes(31) for seed in range(50))
    pause = b"\x44" + bytes(5) + b"\x7c" * 99
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + voiced + pause + voiced + pause)
    samples = load_audio(tmp_path / "a.amr")[0]
    assert len(samples) == 6 * RATE == probe(tmp_path / "a.amr").seconds * RATE
    assert [bool(second[800:-800].std() > 1e-3) for second in samples.reshape(6, -1)[[0, 2, 3, 5]]] == [1, 0, 1, 0]
    assert not caplog.messages


@pytest.mark.parametrize(("name", "codec"), [("a.webm", "libopus"), ("a.mkv", "aac"), ("a.ts", "mp2")])
def test_a_stretch_with_no_packets_is_silence(tmp_path, caplog, name, codec):
    path = encode(tmp_path / name, codec, SPEECH, times=lambda time: time + 5 * (time > 3))
    assert delay(path) == pytest.approx(5, abs=0.05)
    assert not load_audio(path)[0, int(3.6 * RATE) : int(7.9 * RATE)].any()
    assert len(caplog.messages) == 1 and "has no audio from 3." in caplog.text
    stretch = {"track": None, "start": pytest.approx(3, abs=0.1), "end": pytest.approx(8, abs=0.1)}
    assert (caplog.records[0].kind, caplog.records[0].values) == ("gap", stretch)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "libopus"), ("a.ts", "mp2")])
def test_sound_that_starts_after_the_picture(tmp_path, caplog, name, codec):
    path = encode(tmp_path / name, codec, SPEECH, times=lambda time: time + 2, video=True)
    assert delay(path) == pytest.approx(2, abs=0.05)
    assert not caplog.messages


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libopus"), ("a.ts", "mp2")])
def test_a_piece_of_a_broadcast_starts_at_zero(tmp_path, name, codec):
    assert delay(encode(tmp_path / name, codec, SPEECH, times=lambda time: time + 7200)) == pytest.approx(0, abs=0.05)


def test_times_from_an_unsteady_clock_cut_no_holes(tmp_path):
    steady = load_audio(encode(tmp_path / "a.webm", "libopus", SPEECH))
    bursts = encode(tmp_path / "b.webm", "libopus", SPEECH, times=lambda time: time + 0.9 * (-time % 0.1) * (time > 1))
    np.testing.assert_array_equal(load_audio(bursts), steady)


@pytest.mark.parametrize("speed", [0.98, 1.02])
def test_a_sound_card_that_drifts_is_held_to_the_files_clock(tmp_path, speed):
    path = encode(tmp_path / "a.webm", "libopus", SPEECH, times=lambda time: time * speed)
    assert load_audio(path).shape[1] / RATE == pytest.approx(SECONDS * speed, abs=0.06)


def test_years_of_silence_are_refused_at_once(tmp_path):
    path = encode(tmp_path / "a.mkv", "flac", SPEECH, times=lambda time: time + 1e8 * (time > 3))
    for read in (probe, load_audio):
        with pytest.raises(ValTimingError, match=r"a\.mkv: .*12 hours"):
            read(path)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.webm", "libopus")])
def test_every_track_gives_its_channels(tmp_path, name, codec):
    late = np.concatenate([np.zeros(RATE), SPEECH])
    path = encode(tmp_path / name, codec, np.stack([SPEECH, 0 * SPEECH]), late)
    assert probe(path).channels == 3
    assert [delay(path, 0), delay(path, 2)] == pytest.approx([0, 1], abs=0.07)


def test_tracks_past_the_limit_get_a_notice(tmp_path, caplog):
    assert len(load_audio(encode(tmp_path / "a.mkv", "flac", *[np.stack([LAST, LAST])] * 9))) == 16
    assert "audio track 9 is left out" in caplog.text


@pytest.mark.parametrize(("rate", "channels"), [(48_000, 2), (24_000, 2), (48_000, 1)])
@pytest.mark.parametrize(
    ("suffix", "codec"), [(".mp3", "libmp3lame"), (".aac", "aac"), (".opus", "libopus"), (".ts", "mp2")]
)
def test_files_joined_end_to_end_may_differ_in_rate_and_layout(tmp_path, caplog, suffix, codec, rate, channels):
    first = encode(tmp_path / f"a{suffix}", codec, np.stack([SPEECH[: 3 * RATE]] * 2), rate=48_000)
    second = encode(tmp_path / f"b{suffix}", codec, np.stack([SPEECH] * channels), rate=rate)
    (joined := tmp_path / f"c{suffix}").write_bytes(first.read_bytes() + second.read_bytes())
    assert delay(joined, channel=1) == pytest.approx(3, abs=0.15)
    assert not caplog.messages


def test_joined_mp3s_whose_length_is_overestimated_are_not_called_cut_short(tmp_path, caplog):
    parts = [encode(tmp_path / f"{rate}.mp3", "libmp3lame", SPEECH, bit_rate=rate) for rate in (16_000, 128_000)]
    (tmp_path / "a.mp3").write_bytes(b"".join(part.read_bytes() for part in parts) + b"TAG" + bytes(125))
    assert delay(tmp_path / "a.mp3", after=SECONDS) == pytest.approx(SECONDS, abs=0.2)
    assert not caplog.messages


def test_vorbis_streams_in_a_chain(tmp_path, caplog):
    first = write(tmp_path / "a.ogg", SPEECH[: 3 * RATE], 44_100)
    second = write(tmp_path / "b.ogg", np.stack([SPEECH, SPEECH]), 22_050)
    (tmp_path / "c.ogg").write_bytes(first.read_bytes() + second.read_bytes())
    assert delay(tmp_path / "c.ogg") == pytest.approx(3, abs=0.1)
    assert len(caplog.messages) == 1 and "mixed down to 1" in caplog.text


@pytest.mark.parametrize("filler", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"])
@pytest.mark.parametrize(
    ("name", "codec", "within"),
    [("a.flac", "flac", 0.001), ("a.m4a", "aac", 0.001), ("a.opus", "libopus", 0.01), ("a.mp3", "libmp3lame", 0.1)],
)
def test_damage_costs_only_its_own_stretch(tmp_path, caplog, name, codec, within, filler):
    path = damage(encode(tmp_path / name, codec, SPEECH, rate=48_000), filler=filler)
    assert delay(path) == pytest.approx(0, abs=within)
    assert f"{name}: it " in caplog.text and "read as silence" in caplog.text


def test_damage_in_raw_aac_is_measured_by_its_bytes(tmp_path, caplog):
    noisy = SPEECH + np.random.default_rng(0).normal(0, 0.003, len(SPEECH))  # so that the bitrate is steady
    assert delay(damage(encode(tmp_path / "a.aac", "aac", noisy, bit_rate=32_000))) == pytest.approx(0, abs=0.15)
    assert "estimated" in caplog.text


@pytest.mark.parametrize(
    ("name", "codec"), [("a.flac", "flac"), ("a.mp3", "libmp3lame"), ("a.wav", "pcm_s16le"), ("a.webm", "libopus")]
)
def test_a_recorder_that_died_leaves_what_is_there(tmp_path, caplog, name, codec):
    path = encode(tmp_path / name, codec, SPEECH)
    whole = load_audio(path)
    os.truncate(path, path.stat().st_size * 7 // 10)
    seconds = probe(path).seconds
    samples = load_audio(path)
    assert 0.5 * SECONDS < seconds == samples.shape[1] / RATE < 0.9 * SECONDS
    np.testing.assert_allclose(samples[:, :-RATE], whole[:, : samples.shape[1] - RATE], atol=1e-4)
    assert caplog.messages == [f"{path}: it is cut short or damaged, and ends at {seconds:.1f} s"]


def test_detect_gives_each_notice_once_and_only_a_few(tmp_path, capsys):
    path = encode(
        tmp_path / "a.webm", "libopus", np.stack([SPEECH, SPEECH]), times=lambda time: time + max(time // 1, 0)
    )
    assert main(["detect", str(path), "--format", "textgrid"]) == 0
    notices = [line for line in capsys.readouterr().err.splitlines() if line.startswith(str(path))]
    assert len(notices) == len(set(notices)) == 4 and "more such stretches" in notices[-1]


def test_data_check_does_not_trust_a_length_estimated_from_the_bitrate(tmp_path, capsys):
    loud = encode(tmp_path / "loud.mp3", "libmp3lame", SPEECH[: 2 * RATE], bit_rate=160_000, write_xing="0")
    rest = encode(tmp_path / "rest.mp3", "libmp3lame", SPEECH, bit_rate=16_000, write_xing="0", id3v2_version="0")
    (tmp_path / "a.mp3").write_bytes(loud.read_bytes() + rest.read_bytes())
    assert delay(tmp_path / "a.mp3") == pytest.approx(2, abs=0.3)
    rows = f"a.mp3,1,2,a,1,train\na.mp3,{SECONDS},{SECONDS + 2},a,0,train\n"
    (tmp_path / "a.csv").write_text("file_name,start,end,speaker,label,split\n" + rows)
    assert main(["data", "check", str(tmp_path / "a.csv")]) == 0, capsys.readouterr()


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.ogg"])
def test_an_intact_file_is_measured_without_decoding_it(tmp_path, monkeypatch, name):
    monkeypatch.delattr(timeline.Timeline, "frames")
    assert probe(write(tmp_path / name, SPEECH)).seconds == pytest.approx(SECONDS, abs=0.001)


@pytest.mark.parametrize("scale", [2**15, 2**23, 2**31])
def test_floats_in_an_integer_range_are_scaled(tmp_path, caplog, scale):
    late = np.concatenate([np.full(11 * RATE, 1e-4, np.float32), SPEECH])
    np.testing.assert_array_equal(load_audio(write(tmp_path / "a.wav", late * scale, subtype="FLOAT"))[0], late)
    assert f"divided by {scale}" in caplog.text
    np.testing.assert_array_equal(as_channels(late * scale)[0], late)
    with pytest.raises(ValTimingError, match="between -1 and 1"):
        as_channels(late * scale, channels=1)


def test_a_click_in_a_float_file_does_not_scale_it(tmp_path):
    clicked = np.concatenate([np.float32([30_000]), SPEECH])
    np.testing.assert_array_equal(load_audio(write(tmp_path / "a.wav", clicked, subtype="FLOAT"))[0, 1:], SPEECH)


def unknown_codec(path):
    data = write(path, SPEECH).read_bytes()
    path.write_bytes(data[:20] + b"\x34\x12" + data[22:])


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.voc", lambda path: write(path, SPEECH)),
        ("a.wav", lambda path: write(path, SPEECH, format="VOC")),
        ("a.wav", unknown_codec),
        ("a.silk", lambda path: path.write_bytes(b"#!SILK_V3" + bytes(999))),
        ("a.m3u8", lambda path: path.write_text("#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nb.wav\n")),
    ],
)
def test_an_unsupported_file_is_not_called_corrupt(tmp_path, name, make):
    write(tmp_path / "b.wav", SPEECH)
    make(tmp_path / name)
    with pytest.raises(ValTimingError, match=r"unsupported.*convert it") as error:
        load_audio(tmp_path / name)
    assert "corrupt" not in str(error.value).removeprefix(str(tmp_path))


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.flac", "flac"), ("a.m4a", "aac"), ("a.webm", "libopus"), ("a.mp3", "libmp3lame"), ("a.ts", "mp2")],
)
def test_random_damage_ends_in_audio_or_our_own_error(tmp_path, name, codec):
    data, rng = np.fromfile(encode(tmp_path / name, codec, LAST), np.uint8), np.random.default_rng(0)
    lengths = []
    for _ in range(20):
        broken = data.copy()
        broken[rng.integers(len(data), size=12)] = rng.integers(256, size=12)
        broken.tofile(tmp_path / name)
        try:
            probe(tmp_path / name)
            lengths.append(sum(block.shape[1] for block in read_blocks(tmp_path / name)))
        except ValTimingError as error:
            assert name in str(error)
    assert np.median(lengths) == pytest.approx(RATE, rel=0.3)


@pytest.mark.parametrize("read", [probe, load_audio])
def test_ctrl_c_is_delivered_though_pyav_would_discard_it(tmp_path, monkeypatch, read):
    path, origin = write(tmp_path / "a.flac", SPEECH), timeline.Timeline._origin

    def pressed_inside_pyav(*arguments):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            pytest.fail("Ctrl-C was not held")
        return origin(*arguments)

    monkeypatch.setattr(timeline.Timeline, "_origin", pressed_inside_pyav)
    with pytest.raises(KeyboardInterrupt):
        read(path)
