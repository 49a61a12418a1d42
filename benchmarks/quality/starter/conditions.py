"""How the starter's voice does in rooms and noise, and on sets that it never met. Every label is a stand-in.

TABLE is the voice.csv of voice_tables.py. DATA holds `rooms`, `noise`, `nonverbal`, `jvnv_f2` and `voice_and_words`.
Training used none of these rooms, noises or sets.
"""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from scipy import signal
from sklearn.metrics import roc_auc_score
from voice import RATES, TRAINING_NOISES, read

import valtiming
from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.data_builders.schema import EMOTIONS
from valtiming.formats.tables import read_table
from valtiming.train.data.augment import babble, breathy, excerpt, mix, recordings, reverberate


def conditions(data: Path, voices: list[np.ndarray]) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    rng, rooms = np.random.default_rng(0), recordings(str(data / "rooms"))
    noises = recordings(*(str(path) for path in sorted((data / "noise").iterdir()) if path.stem not in TRAINING_NOISES))

    def any_of(items: list[np.ndarray]) -> np.ndarray:
        return items[rng.integers(len(items))]

    def noisy(clip: np.ndarray, decibels: float = 10) -> np.ndarray:
        return mix(clip, excerpt(any_of(noises), len(clip), rng), decibels)

    def far(clip: np.ndarray) -> np.ndarray:
        room = any_of(rooms).copy()
        room[: np.argmax(np.abs(room) > 0.1 * np.abs(room).max()) + 40] /= 3  # the direct sound, 10 dB weaker
        return noisy(reverberate(clip, room), 20) / 10

    def telephone(clip: np.ndarray) -> np.ndarray:
        band = signal.sosfilt(signal.butter(4, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos"), clip)[::2]
        steps = np.round(127 * np.log1p(255 * np.abs(band) / np.abs(band).max()) / np.log(256))
        return signal.resample_poly(np.sign(band) * np.expm1(steps / 127 * np.log(256)) / 510, 2, 1)

    def bang(clip: np.ndarray) -> np.ndarray:
        door = rng.uniform(-1, 1, SAMPLE_RATE // 2) * np.exp(-np.arange(SAMPLE_RATE // 2) / 600)
        return np.concatenate([door, clip / np.abs(clip).max() / 30])

    return {
        "As recorded": lambda clip: clip,
        "A real room": lambda clip: reverberate(clip, any_of(rooms)),
        "A far microphone": far,
        "Real noise, 10 dB down": noisy,
        "Babble, 10 dB down": lambda clip: mix(clip, babble(lambda: any_of(voices), len(clip), rng), 10),
        "A telephone": telephone,
        "After a bang": bang,
        "A DC offset of 0.01": lambda clip: clip + 0.01,
        "A synthetic whisper": lambda clip: breathy(clip, 1, rng),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", metavar="TABLE", type=Path)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--model")
    args = parser.parse_args()
    detector, (columns, clips) = valtiming.load(args.model), read(args.table)

    def scores(clips: Iterable[np.ndarray]) -> np.ndarray:
        return np.array([detector.score(clip.astype(np.float32), SAMPLE_RATE) for clip in clips])

    def share(what: str, scores: np.ndarray) -> None:
        print(f"{what}: {sum(scores >= detector.threshold)} of {len(scores)} validate")

    def held_out(*corpora: str) -> np.ndarray:
        return np.flatnonzero((columns["split"] == "test") & np.isin(columns["corpus"], corpora))

    acted = held_out("ravdess", "nemo", "emodb", "korean", "korean_plain")
    labels, emotions = columns["label"][acted], columns["emotion"][acted]
    readers, speech = [clips[index] for index in held_out("readers")], [clips[index] for index in acted]
    lengths = [len(detector.hearing.crop(clip)) for clip in speech]
    print(
        f"{len(speech)} clips; threshold {detector.threshold}; ROC-AUC of length {roc_auc_score(labels, lengths):.2f}"
    )
    print("| Condition | Distress ROC-AUC | Sadness found | Calm readers validated |\n|---|--:|--:|--:|")
    for name, change in conditions(args.data, speech).items():
        found, calm = (scores(map(change, part)) for part in (speech, readers))
        sad, false = (np.mean(part >= detector.threshold) for part in (found[emotions == "sadness"], calm))
        print(f"| {name} | {roc_auc_score(labels, found):.3f} | {sad:.0%} | {false:.0%} |", flush=True)
    clean = scores(speech)
    for name in EMOTIONS:
        share(name, clean[emotions == name])
    share("a calm call", scores(clips[index] for index in held_out("calls")))

    def other(name: str, column: str) -> tuple[np.ndarray, np.ndarray]:
        rows = read_table(args.data / name / "metadata.csv").rows
        found = scores(load_audio(args.data / name / row["file_name"])[0] for row in rows)
        return found, np.array([row[column] for row in rows])

    found, sounds = other("nonverbal", "sound")
    for name in np.unique(sounds):
        share(name, found[sounds == name])
    for name, column, upset in (("jvnv_f2", "emotion", list(RATES)), ("voice_and_words", "voice", ["negative"])):
        found, values = other(name, column)
        share(f"{name}, ROC-AUC {roc_auc_score(np.isin(values, upset), found):.2f}", found)


if __name__ == "__main__":
    main()
