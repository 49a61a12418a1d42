"""Synthetic speech for tests, cut from the example dialogue, and small corpora made of it."""

import csv
import io
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

from valtiming.audio import load_audio

RATE = 16_000
EXAMPLES = Path(__file__).parents[2] / "examples"
DIALOGUE = EXAMPLES / "dialogue.opus"  # two channels; LINES says who speaks when
LINES = list(csv.DictReader((EXAMPLES / "dialogue.csv").read_text().splitlines()))
EMOTIONS = ("anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise")


@cache
def _dialogue():
    return load_audio(DIALOGUE)


def utterance(index=0):
    """One spoken line of 1 to 4 s, with no pause inside it: mono float32 at 16 kHz."""
    line = LINES[index % len(LINES)]
    return _dialogue()[int(line["channel"]), int(float(line["start"]) * RATE) : int(float(line["end"]) * RATE)].copy()


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def monologue(count=3, pause=0.8):
    """`count` utterances, with `pause` seconds before, between and after them."""
    return np.concatenate([silence(pause), *(part for i in range(count) for part in (utterance(i), silence(pause)))])


def write(path, samples, rate=RATE, **options):
    """Save 16 kHz samples, shaped (n,) or (channels, n), at `rate`."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, resample_poly(np.atleast_2d(samples), rate, RATE, axis=1).T, rate, **options)
    return Path(path)


def write_corpus(folder, speakers=5, clips=8):
    """A folder with metadata.csv. Clips labelled 1 carry a hum, so that even a tiny model can learn the label."""
    rng = np.random.default_rng(0)
    rows = []
    for speaker in range(speakers):
        for clip in range(clips):
            label = clip % 2
            samples = utterance(speaker + clip // 2)[: int(rng.uniform(0.6, 1.2) * RATE)]
            samples += label * 0.1 * np.sin(np.arange(len(samples)) * 2 * np.pi * 3000 / RATE).astype(np.float32)
            name = f"audio/{speaker}-{clip}.wav"
            write(Path(folder) / name, samples)
            split = ["test", "validation"][speaker] if speaker < 2 else "train"
            sentiment = ("negative", "neutral", "positive", "")[clip % 4]
            rows.append([name, f"s{speaker}", label, EMOTIONS[clip % 7], sentiment, split])
    with (Path(folder) / "metadata.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["file_name", "speaker", "label", "emotion", "sentiment", "split"], *rows])
    return Path(folder)


def mulaw(samples, subtype="ULAW"):
    """16 kHz samples as a telephone's bytes, and the 8 kHz samples that libsndfile reads back from them."""
    file, kind = io.BytesIO(), {"format": "RAW", "subtype": subtype}
    soundfile.write(file, resample_poly(samples, 1, 2), 8000, **kind)
    data = file.getvalue()
    return data, soundfile.read(io.BytesIO(data), dtype="int16", samplerate=8000, channels=1, **kind)[0]
