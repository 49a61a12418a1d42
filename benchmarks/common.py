"""Inputs and measuring tools that the benchmarks share."""

import os
import subprocess
import sys
import time
import wave
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.audio.segments import read_segments
from valtiming.audio.utterances import find_utterances

EXAMPLE = Path(__file__).parents[1] / "examples" / "dialogue.opus"
VALTIMING = str(Path(sys.executable).with_name("valtiming"))
HUBERT_LARGE = {
    "model_type": "hubert",
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
    "feat_extract_norm": "layer",
    "do_stable_layer_norm": True,
    "conv_bias": True,
}
DIALOGUE = load_audio(EXAMPLE)
_LINES = [clip for _, clip in read_segments(EXAMPLE, find_utterances(EXAMPLE))]


def speech(seconds: float, seed: int = 0) -> np.ndarray:
    """One utterance of any length, joined from the example's lines."""
    order = np.random.default_rng(seed).integers(len(_LINES), size=int(seconds) + 2)
    return np.concatenate([_LINES[index][800:-1600] for index in order])[: int(seconds * SAMPLE_RATE)]


def side_by_side(calls: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """Each call's median seconds. They take turns, after one round of warming up."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(repeats + 1):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [median(taken[1:]) for taken in times]


def process(*command: object) -> tuple[float, float]:
    """A whole process's seconds, and its peak memory in MB."""
    # Started by a small go-between: a child's peak counts from the size of the process that forked it.
    go_between = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    result = subprocess.run([sys.executable, "-c", go_between, *map(str, command)], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr)
    seconds, peak = map(float, result.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def report(measure: str, ours: float, peer: float, unit: str, peer_name: str) -> None:
    print(f"{measure}: {ours:.4g} {unit}; {peer_name} {peer:.4g} {unit}; ratio {ours / peer:.3f}", flush=True)


def print_load() -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start", flush=True)


def write_corpus(folder: Path, lengths: Sequence[float], seed: int = 0) -> Path:
    """Generated clips with meaningless labels. The first two are for validation, and the rest for training."""
    folder.mkdir(parents=True)
    rows = ["file_name,speaker,label,emotion,sentiment,split"]
    for index, seconds in enumerate(lengths):
        write_wav(folder / f"{index}.wav", speech(seconds, seed + index)[None])
        split = "validation" if index < 2 else "train"
        label = index % 2
        rows.append(f"{index}.wav,{split},{label},{('neutral', 'joy')[label]},{('neutral', 'positive')[label]},{split}")
    (folder / "metadata.csv").write_text("\n".join(rows))
    return folder


def write_wav(path: Path, samples: np.ndarray, repeats: int = 1) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((len(samples), 2, SAMPLE_RATE, 0, "NONE", ""))
        data = (samples.T * 32767).astype("<i2").tobytes()
        for _ in range(repeats):
            file.writeframesraw(data)
    return path
