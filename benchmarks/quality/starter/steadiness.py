"""How far the starter's voice scores move under changes that should not matter, and between interfaces."""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import av
import numpy as np
import soundfile
import torch
from scipy.signal import resample_poly
from transformers import AutoModel, pipeline
from voice import read

import valtiming
from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.inference.store import find_model

RNG = np.random.default_rng(0)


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


def surrounded(clip: np.ndarray, level: float) -> np.ndarray:
    """With 0 to 5 s of hiss at each end, at `level` times the clip's largest sample."""
    before, after = (RNG.normal(0, level * np.abs(clip).max(), RNG.integers(5 * SAMPLE_RATE)) for _ in range(2))
    return np.concatenate([before, clip, after], dtype=np.float32)


def moves(what: str, first: Iterable[float], second: Iterable[float], threshold: float) -> None:
    one, other = np.array(list(first)), np.array(list(second))
    flips = np.mean((one >= threshold) != (other >= threshold))
    print(f"{what}: p95 {np.percentile(abs(one - other), 95):.3f}, {flips:.1%} of {len(one)} flip", flush=True)


def steadiness(detector: valtiming.Detector, folder: Path, clips: list[np.ndarray], scratch: Path) -> None:
    model = AutoModel.from_pretrained(folder, trust_remote_code=True)
    classify = pipeline("audio-classification", str(folder), trust_remote_code=True)
    doors: dict[str, Callable[[np.ndarray], float]] = {
        "score": lambda clip: detector.score(clip, SAMPLE_RATE),
        "AutoModel": torch.inference_mode()(
            lambda clip: model(torch.tensor(clip)[None]).logits.softmax(-1)[0, 1].item()
        ),
        "pipeline": lambda clip: next(entry["score"] for entry in classify(clip) if entry["label"] == "validate"),
    }
    changed = {
        "zeros at the ends": [surrounded(clip, 0) for clip in clips],
        "hiss at the ends, 60 dB under the peak": [surrounded(clip, 1e-3) for clip in clips],
        "a shift of 1 to 64 ms": [np.pad(clip, (RNG.integers(16, 1025), 0)) for clip in clips],
        "MP3": [saved(clip, scratch / "a.mp3", 44_100) for clip in clips],
        "M4A": [saved(clip, scratch / "a.m4a", 48_000) for clip in clips],
    }
    clean = {door: list(map(score, clips)) for door, score in doors.items()}
    for door, score in doors.items():
        moves(f"{door} against score", clean[door], clean["score"], detector.threshold)
        for change, altered in changed.items():
            moves(f"{door}, {change}", map(score, altered), clean[door], detector.threshold)


def agreement(detector: valtiming.Detector, clips: list[np.ndarray]) -> None:
    """On the clips in which `detect` finds one utterance, since only there does `score` answer the same question."""
    found = [(clip, one[0]) for clip in clips if len(one := detector.detect(clip, SAMPLE_RATE)) == 1]

    def streamed(clip: np.ndarray) -> float:
        stream = detector.stream(SAMPLE_RATE)
        chunks = np.split(clip, range(320, len(clip), 320))
        return ([decision for chunk in chunks for decision in stream.feed(chunk)] + stream.flush())[0].probability

    others = {
        "score": (detector.score(clip, SAMPLE_RATE) for clip, _ in found),
        "its own spans": (
            detector.detect(clip, SAMPLE_RATE, segments=[valtiming.Segment(0, d.start, d.end)])[0].probability
            for clip, d in found
        ),
        "a stream": (streamed(clip) for clip, _ in found),
    }
    for name, scores in others.items():
        moves(f"detect against {name}", (decision.probability for _, decision in found), scores, detector.threshold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", metavar="TABLE", type=Path, help="the voice.csv of voice_tables.py")
    parser.add_argument("--model")
    parser.add_argument("--every", type=int, default=4, help="take every nth test clip")
    args = parser.parse_args()
    detector, (columns, clips) = valtiming.load(args.model), read(args.table)
    clips = [clips[index] for index in np.flatnonzero(columns["split"] == "test")[:: args.every]]
    agreement(detector, clips)
    with tempfile.TemporaryDirectory() as scratch:
        steadiness(detector, find_model(args.model), clips, Path(scratch))


if __name__ == "__main__":
    main()
