"""Writes a corpus whose label needs both inputs, to compare `quick`, `words` and `multimodal`. The label is a stand-in.

Each acted clip is paired at random with a sentence that it does not say: an opening line of EmpatheticDialogues, about
good or bad news. The label is 1 where the voice is distressed and the news is bad. Speakers keep their splits, and no
sentence is used twice.

    python benchmarks/quality/both_inputs.py DATA --output both.csv
"""

import argparse
import csv
import lzma
import random
from pathlib import Path

from valtiming.formats.tables import read_table, write_table

CORPORA = ("ravdess", "nemo", "emodb")
DISTRESS = ("sadness", "anger", "fear", "disgust")
FEELINGS = {False: ("joyful", "excited", "proud", "grateful"), True: ("sad", "devastated", "lonely", "disappointed")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds the corpora, and replies/empathetic-dialogues.csv.xz")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--clips", type=int, default=1800, help="half of them distressed, and half neutral")
    args, rng = parser.parse_args(), random.Random(0)
    with lzma.open(args.data / "replies/empathetic-dialogues.csv.xz", "rt", encoding="utf-8") as file:
        lines = {row["utterance"]: row["feeling"] for row in csv.DictReader(file)}
    news = {bad: [line for line, feeling in lines.items() if feeling in names] for bad, names in FEELINGS.items()}
    clips = [
        row | {"file_name": (args.data / name / row["file_name"]).resolve()}
        for name in CORPORA
        for row in read_table(args.data / name / "metadata.csv").rows
    ]
    rows = []
    for upset, emotions in ((True, DISTRESS), (False, ("neutral",))):
        for clip in rng.sample([clip for clip in clips if clip["emotion"] in emotions], args.clips // 2):
            bad = rng.random() < 0.5
            text = news[bad].pop(rng.randrange(len(news[bad])))
            kept = {key: clip[key] for key in ("file_name", "speaker", "split")}
            rows.append(kept | {"text": text, "upset_and_bad_news": int(upset and bad)})
    write_table(args.output, rows)


if __name__ == "__main__":
    main()
