"""Writes voice.csv, the table that the starter's voice learns from and is measured on.

DATA holds the acted corpora, `readers` (speechocean762), `calls` (SpokenWOZ, one speaker a channel) and `japanese_read`
(Common Voice). The last call, every second sentence and a quarter of the readers are the test split. Calm speech is
labelled neutral by rule: nobody has listened to it. The noise, music, laughs and coughs are generated here.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.audio.utterances import find_utterances
from valtiming.audio.wav import wav_bytes
from valtiming.formats.tables import read_table, write_table
from valtiming.train.data.augment import breathy

ACTED = ("ravdess", "nemo", "emodb", "korean", "korean_plain")
DISTRESS = ("anger", "disgust", "fear", "sadness")
# Of Debian's asterisk-core-sounds-*-g722, only these are CC BY. The others' CC BY-SA would not allow our licence.
PROMPT_VOICES = ("it_IT_m_Carlo", "ru_RU_f_IvrvoiceRU")
CALM = {"emotion": "neutral", "distress": 0}


def corpus(folder: Path) -> Iterator[dict[str, object]]:
    for row in read_table(folder / "metadata.csv").rows:
        kept = {key: row[key] for key in ("speaker", "emotion", "split")}
        if folder.name == "readers" and row["split"] == "validation":  # it has no test split of its own
            kept["split"] = "test"
        file = str((folder / row["file_name"]).resolve())
        yield {"file_name": file, "corpus": folder.name, **kept, "distress": int(row["emotion"] in DISTRESS)}


def utterances(paths: list[Path], split: str) -> Iterator[dict[str, object]]:
    for path in paths:
        for found in find_utterances(path):
            where = {"file_name": str(path.resolve()), "start": found.start, "end": found.end, "channel": found.channel}
            speaker = f"{path.stem}-{found.channel}"
            yield {**where, "corpus": path.parent.name, "speaker": speaker, **CALM, "split": split}


def prompts(sounds: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Forty telephone prompts of 1.5 to 6 s from each voice. G.722 takes 8 kB a second."""
    for voice in PROMPT_VOICES:
        for path in sorted(p for p in (sounds / voice).glob("*.g722") if 12e3 < p.stat().st_size < 48e3)[::4][:40]:
            with av.open(str(path), format="g722") as file:
                yield voice, np.concatenate([frame.to_ndarray()[0] for frame in file.decode()]) / 2**15


def no_speech(count: int) -> Iterator[tuple[str, np.ndarray]]:
    """Noise from white to brown, and tunes of plucked or held notes."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        time = np.arange(int(rng.uniform(0.5, 4) * SAMPLE_RATE)) / SAMPLE_RATE
        spectrum = np.fft.rfft(rng.standard_normal(len(time)))
        yield "noise", np.fft.irfft(spectrum / np.arange(20, len(spectrum) + 20) ** rng.uniform(0, 1))
        beat, into = np.divmod(time, rng.uniform(0.15, 0.8))
        notes = rng.uniform(80, 400) * 2 ** (rng.integers(0, 15, (rng.integers(1, 4), 32))[:, beat.astype(int)] / 12)
        slope, decay = rng.uniform(0.5, 3), rng.uniform(0, 8)
        partials = sum(np.sin(2 * np.pi * k * notes * into).sum(0) / k**slope for k in range(1, 8))
        yield "music", partials * np.exp(-decay * into)


def bursts(voices: list[np.ndarray], count: int) -> Iterator[tuple[str, np.ndarray]]:
    """Imitations of laughs and coughs: a real vowel, made breathy, and repeated in bursts."""
    rng = np.random.default_rng(0)
    for index in rng.integers(len(voices), size=count):
        frames = voices[index][: len(voices[index]) // 1600 * 1600].reshape(-1, 1600)
        vowel = voices[index][1600 * rng.choice(np.argsort(frames.std(1))[-4:]) :][:6400]
        for kind, repeats, *ranges in (
            ("laugh", (3, 12), (1.0, 1.7), (0.1, 1.0), (0.01, 0.04), (0.03, 0.08), (0.14, 0.26)),
            ("cough", (1, 5), (0.7, 1.2), (0.5, 1.0), (0.002, 0.03), (0.04, 0.15), (0.2, 0.8)),
        ):
            pitch, breath, attack, decay, period = (rng.uniform(*ends) for ends in ranges)
            parts = []
            for repeat in range(rng.integers(*repeats)):
                time = np.arange(int(period * rng.uniform(0.85, 1.15) * SAMPLE_RATE)) / SAMPLE_RATE
                place = time * SAMPLE_RATE * pitch * rng.normal(1, 0.04) * 0.98**repeat
                voice = np.interp(place, np.arange(len(vowel)), vowel, period=len(vowel)).astype(np.float32)
                swell = (1 - np.exp(-time / attack)) ** 2 * np.exp(-time / decay) * rng.uniform(0.4, 1)
                parts.append(breathy(voice, breath, rng) * swell + breathy(voice, 1, rng) * 10 ** rng.uniform(-3, -1.3))
            yield kind, np.concatenate(parts)


def saved(clips: list[tuple[str, np.ndarray]], folder: Path) -> Iterator[dict[str, object]]:
    folder.mkdir(parents=True, exist_ok=True)
    for number, (source, samples) in enumerate(clips):
        path = folder.resolve() / f"{source}-{number}.wav"
        path.write_bytes(wav_bytes(samples / (2 * np.abs(samples).max())))
        yield {"file_name": str(path), "corpus": folder.name, "speaker": source, **CALM, "split": "train"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("output", metavar="FOLDER", type=Path)
    parser.add_argument("--sounds", type=Path, default=Path("/usr/share/asterisk/sounds"))
    args = parser.parse_args()
    *calls, held_call = sorted((args.data / "calls").glob("*.opus"))
    sentences = sorted((args.data / "japanese_read").glob("*.flac"))
    rows = [row for name in (*ACTED, "readers") for row in corpus(args.data / name)]
    calm = [row["file_name"] for row in rows if row["split"] == "train" and row["emotion"] == "neutral"]
    voices = [load_audio(file)[0] for file in calm[::8]]
    rows += utterances([*calls, *sentences[::2]], "train")
    rows += utterances([held_call, *sentences[1::2]], "test")
    rows += saved(list(prompts(args.sounds)), args.output / "prompts")
    rows += saved([*no_speech(30), *bursts(voices, 80)], args.output / "generated")
    write_table(args.output / "voice.csv", rows)


if __name__ == "__main__":
    main()
