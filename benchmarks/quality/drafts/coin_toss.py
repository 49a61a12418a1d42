"""Whether drafting leaks the label: a model trained on noise, with replies chosen by coin toss, must score at chance.

The listener overlaps every utterance at a random moment, with わかるよ or うん. With --mono they share a channel, and
each reply is a tone of its own, which a model would learn at once if a clip held it.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

RATE, TALKS, UTTERANCES, SECONDS = 16_000, 20, 25, 3
REPLIES = (("わかるよ", 0.6, 440), ("うん", 0.3, 1760))  # words, seconds, hertz


def write_talk(path: Path, channels: int, rng: np.random.Generator) -> None:
    samples = np.zeros((UTTERANCES * (SECONDS + 1) * RATE, channels))
    lines = [("start", "end", "channel", "speaker", "text")]
    for start in range(0, UTTERANCES * (SECONDS + 1), SECONDS + 1):
        samples[start * RATE : (start + SECONDS) * RATE, 0] = rng.normal(0, 0.1, SECONDS * RATE)
        text, seconds, hertz = REPLIES[rng.integers(2)]
        onset = round(start + rng.uniform(0.8, SECONDS - 0.7), 3)
        tone = 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE)
        samples[round(onset * RATE) :, -1][: len(tone)] += tone
        lines.append((start, start + SECONDS, 0, "teller", "…"))
        lines.append((onset, onset + seconds, channels - 1, "listener", text))
    soundfile.write(path, samples, RATE)
    with path.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(lines)


def valtiming(*arguments: object) -> str:
    command = [sys.executable, "-m", "valtiming", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mono", action="store_true")
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        talks, run = Path(scratch, "talks"), Path(scratch, "run")
        talks.mkdir()
        for talk in range(TALKS):
            write_talk(talks / f"talk{talk}.wav", 1 if args.mono else 2, rng)
        valtiming("data", "label", talks, "--only", "teller", "--output", talks / "metadata.csv")
        settings = ["data.split_by=recording", "data.ratios=[0.45,0.15,0.4]", "clips.trim=false"]
        settings += ["emotion.enabled=false", "paralinguistic.enabled=false", "timing.branches.paralinguistic=null"]
        settings += ["encoder={backbone: openai/whisper-tiny, layers: 1, frozen_layers: 0}"]
        valtiming("train", "small", "--output", run, f"data.dir={talks}", *settings)
        scores = json.loads(valtiming("evaluate", "--json", "--predictions", run / "timing" / "predictions-test.csv"))
    low, high = scores["intervals"]["roc_auc"]
    print(f"Test ROC-AUC on {scores['utterances']} utterances: {scores['roc_auc']:.2f} ({low:.2f}-{high:.2f})")


if __name__ == "__main__":
    main()
