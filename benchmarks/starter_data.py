"""Writes the tables of calm speech for the starter: calm.csv to train and tune on, and held-out.csv to score once.

DATA holds `calls` (SpokenWOZ, one speaker a channel) and `japanese_read` (Common Voice). The last call and every
second sentence are held out. All are labelled calm by rule: nobody has listened to them.
"""

import argparse
from pathlib import Path

from valtiming.data_builders.tables import write_table
from valtiming.utterances import find_utterances


def utterances(path: Path, splits: tuple[str, ...]) -> list[dict[str, object]]:
    """`splits` has an entry for each channel."""
    return [
        {
            "file_name": str(path.resolve()),
            "start": segment.start,
            "end": segment.end,
            "channel": segment.channel,
            "speaker": f"{path.stem}-{segment.channel}",
            "emotional": 0,
            "split": splits[segment.channel or 0],
        }
        for segment in find_utterances(path)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("output", metavar="FOLDER", type=Path)
    args = parser.parse_args()
    *calls, tuning_call, held_call = sorted((args.data / "calls").glob("*.opus"))
    sentences = sorted((args.data / "japanese_read").glob("*.flac"))
    calm = [row for path in [*calls, *sentences[::2]] for row in utterances(path, ("train", "train"))]
    write_table(args.output / "calm.csv", calm + utterances(tuning_call, ("train", "validation")))
    held = [row for path in [held_call, *sentences[1::2]] for row in utterances(path, ("test", "test"))]
    write_table(args.output / "held-out.csv", held)


if __name__ == "__main__":
    main()
