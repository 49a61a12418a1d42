"""A model's scores on the stand-in label, on calm speech, and under changes to the audio that should not matter."""

import argparse
import tempfile
from pathlib import Path

import av
import numpy as np
import soundfile
from scipy.signal import resample_poly

import valtiming
from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.data_builders import load_corpus
from valtiming.data_builders.schema import Row
from valtiming.train.data.clips import read_clips
from valtiming.train.evaluation.metrics import timing_scores


def saved(clip: np.ndarray, path: Path, rate: int, subtype: str | None = None) -> np.ndarray:
    """The clip after a trip through a file. The resampler and, but for AAC, the encoder are not valtiming's."""
    samples = resample_poly(clip, rate, SAMPLE_RATE).astype(np.float32)
    if path.suffix == ".m4a":
        with av.open(str(path), "w") as file:
            stream = file.add_stream("aac", rate=rate, layout="mono")
            frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
            frame.sample_rate, frame.pts = rate, 0
            file.mux([*stream.encode(frame), *stream.encode(None)])
    else:
        soundfile.write(path, samples.clip(-1, 1), rate, subtype)
    return load_audio(path)[0]


def changes(folder: Path) -> dict:
    second, rng = np.zeros(SAMPLE_RATE, np.float32), np.random.default_rng(0)

    def with_hiss(clip: np.ndarray) -> np.ndarray:
        return np.concatenate([rng.normal(0, 2**-15, SAMPLE_RATE), clip, rng.normal(0, 2**-15, SAMPLE_RATE)])

    return {
        "16-bit WAV, 44.1 kHz": lambda clip: saved(clip, folder / "a.wav", 44_100, "PCM_16"),
        "24-bit FLAC, 48 kHz": lambda clip: saved(clip, folder / "a.flac", 48_000, "PCM_24"),
        "MP3, 44.1 kHz": lambda clip: saved(clip, folder / "a.mp3", 44_100),
        "M4A, 48 kHz": lambda clip: saved(clip, folder / "a.m4a", 48_000),
        "12 dB quieter": lambda clip: clip / 4,
        "12 dB quieter in 16 bits": lambda clip: saved(clip / 4, folder / "a.wav", SAMPLE_RATE, "PCM_16"),
        "2 s of digital silence added": lambda clip: np.concatenate([second, clip, second]),
        "2 s of faint hiss added": with_hiss,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", metavar="CORPUS", nargs="+", help="folders with an `emotional` column")
    parser.add_argument("--calm", required=True, help="a table of calm utterances, from starter_data.py")
    parser.add_argument("--model")
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", type=int, default=1, help="alter only every nth clip")
    args = parser.parse_args()
    detector = valtiming.load(args.model)

    def read(folders: object) -> tuple[np.ndarray, list[np.ndarray]]:
        rows = load_corpus("folder", folders, label_column="emotional", require=())[args.split].to_list()
        return np.array([row["label"] for row in rows]), [
            clip for _, clip in sorted(read_clips(Row(**row) for row in rows), key=lambda c: c[0])
        ]

    def score(clips: object, model: valtiming.Detector = detector) -> np.ndarray:
        return np.array([model.score(clip, SAMPLE_RATE) for clip in clips])

    labels, clips = read(args.corpora)
    scores, threshold = score(clips), detector.threshold
    print(f"{len(clips)} clips, threshold {threshold:.3f}:", timing_scores(labels, scores, threshold))
    exact = score(clips, valtiming.load(args.model, backend="torch"))
    print(
        f"{detector.backend} and torch agree on {((exact >= threshold) == (scores >= threshold)).sum()} of {len(clips)}"
    )
    calm = score(read(args.calm)[1]) >= threshold
    print(f"fires on {calm.sum()} of {len(calm)} calm utterances")
    with tempfile.TemporaryDirectory() as scratch:
        emotional = [clip for clip, label in zip(clips, labels, strict=True) if label][:: args.every]
        found = score(saved(clip, Path(scratch) / "a.wav", 8000, "FLOAT") for clip in emotional) >= threshold
        print(f"recall through 8 kHz: {found.sum()} of {len(found)}")
        for name, change in changes(Path(scratch)).items():
            moves = np.abs(score(map(change, clips[:: args.every])) - scores[:: args.every])
            print(
                f"{name}: {(moves <= 0.05).mean():.1%} move by 0.05 at most; p95 {np.percentile(moves, 95):.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
