"""Writes the starter's tables: acted.csv and calm.csv to train on, and held-out.csv to score once.

DATA holds the acted corpora, `calls` (SpokenWOZ, one speaker a channel) and `japanese_read` (Common Voice). The last
call and every second sentence are held out. Calm speech is labelled neutral by rule: nobody has listened to it. The
noise and the music are generated here.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.audio.utterances import find_utterances
from valtiming.audio.wav import wav_bytes
from valtiming.formats.tables import read_table, write_table

ACTED = ("ravdess", "nemo", "emodb", "korean", "korean_plain")
DISTRESS = ("anger", "disgust", "fear", "sadness")
# Of Debian's asterisk-core-sounds-*-g722, only these are CC BY. The others' CC BY-SA would not allow our licence.
PROMPT_VOICES = ("it_IT_m_Carlo", "ru_RU_f_IvrvoiceRU")
CALM = {"emotion": "neutral", "distress": 0}


def acted(data: Path) -> Iterator[dict[str, object]]:
    for corpus in ACTED:
        for row in read_table(data / corpus / "metadata.csv").rows:
            file = str((data / corpus / row["file_name"]).resolve())
            yield {**row, "file_name": file, "corpus": corpus, "distress": int(row["emotion"] in DISTRESS)}


def utterances(paths: list[Path], split: str) -> Iterator[dict[str, object]]:
    for path in paths:
        for found in find_utterances(path):
            where = {"file_name": str(path.resolve()), "start": found.start, "end": found.end, "channel": found.channel}
            yield {**where, "speaker": f"{path.stem}-{found.channel}", **CALM, "split": split}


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


def saved(clips: list[tuple[str, np.ndarray]], folder: Path) -> Iterator[dict[str, object]]:
    folder.mkdir(parents=True, exist_ok=True)
    for number, (source, samples) in enumerate(clips):
        path = folder.resolve() / f"{source}-{number}.wav"
        path.write_bytes(wav_bytes(samples / (2 * np.abs(samples).max())))
        yield {"file_name": str(path), "speaker": source, **CALM, "split": "train"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("output", metavar="FOLDER", type=Path)
    parser.add_argument("--sounds", type=Path, default=Path("/usr/share/asterisk/sounds"))
    args = parser.parse_args()
    *calls, held_call = sorted((args.data / "calls").glob("*.opus"))
    sentences = sorted((args.data / "japanese_read").glob("*.flac"))
    clips = saved([*prompts(args.sounds), *no_speech(30)], args.output / "clips")
    write_table(args.output / "acted.csv", acted(args.data))
    write_table(args.output / "calm.csv", [*utterances([*calls, *sentences[::2]], "train"), *clips])
    write_table(args.output / "held-out.csv", utterances([held_call, *sentences[1::2]], "test"))


if __name__ == "__main__":
    main()
