"""Writes a corpus whose label depends only on order: an upset and a calm clip of one speaker, joined either way round.

The label `ends_upset` is a stand-in. Each pair appears in both orders, and fits the window of `quick`.

    python benchmarks/quality/order.py DATA/ravdess DATA/nemo DATA/emodb --output order
"""

import argparse
import random
from pathlib import Path

import numpy as np

from valtiming.audio import load_audio
from valtiming.audio.wav import wav_bytes
from valtiming.formats.tables import read_table, write_table
from valtiming.hearing_valtiming import Hearing

DISTRESS = ("sadness", "anger", "fear", "disgust")
PAIRS = 16  # of each speaker
HALF = Hearing(window_seconds=2.9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", metavar="CORPUS", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    args, rng, rows = parser.parse_args(), random.Random(0), []
    args.output.mkdir(parents=True)
    for corpus in args.corpora:
        table = read_table(corpus / "metadata.csv").rows
        for speaker, split in sorted({(row["speaker"], row["split"]) for row in table}):
            own = [row for row in table if row["speaker"] == speaker]
            kinds = [[row["file_name"] for row in own if row["emotion"] in names] for names in (DISTRESS, ["neutral"])]
            for _ in range(PAIRS):
                upset, calm = (HALF.crop(load_audio(corpus / rng.choice(files))[0]) for files in kinds)
                for label, parts in enumerate(((upset, calm), (calm, upset))):
                    (path := args.output / f"{len(rows)}.wav").write_bytes(wav_bytes(np.concatenate(parts)))
                    rows.append({"file_name": path.name, "speaker": speaker, "split": split, "ends_upset": label})
    write_table(args.output / "metadata.csv", rows)


if __name__ == "__main__":
    main()
