"""Audio as people really save it."""

import av
import numpy as np
import pytest

from speech import RATE, monologue, utterance, write
from valtiming import ValTimingError
from valtiming.audio import load_audio
from valtiming.audio.decoding import probe
from valtiming.audio.samples import Resampler, as_channels, resample
from valtiming.audio.utterances import find_utterances

SPEECH = monologue(2)


def ends(path):
    return [segment.end for segment in find_utterances(path)]


@pytest.fixture(scope="module")
def clean_ends(tmp_path_factory):
    found = ends(write(tmp_path_factory.mktemp("audio") / "clean.wav", SPEECH))
    assert len(found) == 2
    return found


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.wav", 8000, "ULAW"),
        ("a.wav", 8000, "PCM_16"),
        ("a.wav", 11_025, "PCM_U8"),
        ("a.wav", 44_100, "PCM_24"),
        ("a.wav", 48_000, "PCM_32"),
        ("a.wav", 96_000, "FLOAT"),
        ("会話 1.WAV", 22_050, "DOUBLE"),
        ("a.flac", 44_100, "PCM_24"),
        ("a.mp3", 44_100, None),
        ("a.ogg", 32_000, "VORBIS"),
        ("a.ogg", 48_000, "OPUS"),
    ],
)
def test_any_container_depth_and_rate_gives_the_same_utterances(tmp_path, clean_ends, name, rate, subtype):
    path = write(tmp_path / name, SPEECH, rate, subtype=subtype)
    assert ends(path) == pytest.approx(clean_ends, abs=0.1)
    assert probe(path).seconds == pytest.approx(len(SPEECH) / RATE, abs=0.1)


def test_m4a(tmp_path, clean_ends):
    with av.open(str(tmp_path / "a.m4a"), "w") as file:
        stream = file.add_stream("aac", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(SPEECH[None], format="fltp", layout="mono")
        frame.sample_rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    assert ends(tmp_path / "a.m4a") == pytest.approx(clean_ends, abs=0.1)


@pytest.mark.parametrize("samples", [SPEECH + 0.4, np.clip(SPEECH * 20, -1, 1)], ids=["offset", "clipped"])
def test_a_dc_offset_or_clipping_changes_no_utterance(tmp_path, clean_ends, samples):
    assert ends(write(tmp_path / "a.wav", samples)) == pytest.approx(clean_ends, abs=0.15)


@pytest.mark.parametrize("claimed", [0, 1000, 2**31 - 100, 2**32 - 37])
def test_a_wav_header_with_the_wrong_length_loses_nothing(tmp_path, claimed):
    data = bytearray(write(tmp_path / "a.wav", SPEECH).read_bytes())
    data[4:8], data[40:44] = (claimed + 36).to_bytes(4, "little"), claimed.to_bytes(4, "little")
    (tmp_path / "b.wav").write_bytes(data)
    np.testing.assert_array_equal(load_audio(tmp_path / "b.wav"), load_audio(tmp_path / "a.wav"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("dear diary\n" * 99), "not audio"),
        (lambda path: write(path, np.zeros(0)), "no samples|corrupt"),
        (lambda path: write(path, np.full(999, np.nan), subtype="FLOAT"), "NaN"),
        (
            lambda path: path.write_text(f"ffconcat version 1.0\nfile {write(path.with_name('b.wav'), SPEECH).name}"),
            "not audio",
        ),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, make, message):
    make(tmp_path / "a.wav")
    with pytest.raises(ValTimingError, match=rf"a\.wav: .*({message})"):
        load_audio(tmp_path / "a.wav")


def test_arrays_of_every_type_and_shape():
    clip = utterance()
    for kind, scale in ((np.int16, 2**15), (np.int32, 2**31), (np.float64, 1)):
        np.testing.assert_allclose(as_channels((clip * scale).astype(kind)), clip[None], atol=1e-4)
    stereo = np.stack([clip, -clip])
    np.testing.assert_array_equal(as_channels(stereo.T), as_channels(stereo))
    assert as_channels(clip[:, None]).shape == (1, len(clip))


@pytest.mark.parametrize(
    ("samples", "message"),
    [(b"\0\1", "frombuffer"), ([1, 2, 3], "int64"), (np.ones((2, 2, 2)), "dimensions"), (np.ones((99, 99)), "channel")],
)
def test_a_bad_array_is_refused(samples, message):
    with pytest.raises(ValTimingError, match=message):
        as_channels(samples)


@pytest.mark.parametrize("rate", [4000, 8000, 44_100, 768_000])
def test_resampling_ignores_chunk_boundaries(rate):
    samples, resampler = utterance()[None], Resampler(rate, 1)
    parts = [resampler.feed(chunk) for chunk in np.split(samples, [1, 2, 50, 50, 7000], axis=1)]
    np.testing.assert_allclose(np.concatenate([*parts, resampler.flush()], axis=1), resample(samples, rate), atol=1e-6)


@pytest.mark.parametrize("rate", [4000, 11_025, 48_000, 768_000])
def test_resampling_10_ms_chunks_holds_back_only_the_filters_delay(rate):
    resampler, chunk = Resampler(rate, 2), np.ones((2, -(-rate // 100)), np.float32)
    given = np.cumsum([resampler.feed(chunk).shape[1] for _ in range(50)])
    behind = np.arange(1, 51) * chunk.shape[1] / rate - given / RATE
    assert behind.min() >= 0 and behind.max() < 0.005


def test_each_of_many_channels_keeps_its_place(tmp_path):
    samples = np.float32(np.arange(1, 17)[:, None] / 16) * utterance()
    np.testing.assert_allclose(load_audio(write(tmp_path / "a.wav", samples, 48_000)), samples, atol=0.05)
    np.testing.assert_allclose(resample(samples, 8000)[0], resample(samples, 8000)[-1] / 16, atol=1e-5)
